#include "runtime/model_files.h"

#include "hub/hub.h"
#include "models/blueprint.h"
#include "runtime/memory/model_needs.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::runtime {

std::filesystem::path pull_model(const std::string& source) {
  models::Checkpoint no_data;
  models::read_blueprint(read_model_config(source), no_data);
  return hub::pull(source, text::Tokenizer::load);
}

void check_tokenizer(const std::string& source) {
  if (const auto folder = hub::Reader(source).check_tokenizer()) text::Tokenizer::load(*folder);
}

}  // namespace quire::runtime
