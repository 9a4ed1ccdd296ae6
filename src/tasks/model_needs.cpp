#include "tasks/model_needs.h"

#include <nlohmann/json.hpp>

#include "base/json_file.h"
#include "execution/estimate.h"
#include "hub/hub.h"
#include "models/footprint.h"

namespace quire::tasks {

execution::Config read_model_config(const std::string& source) {
  hub::Reader reader(source);
  const std::string origin = reader.origin_of("config.json");
  return {parse_json_object(reader.read_config(), origin), origin};
}

}  // namespace quire::tasks
