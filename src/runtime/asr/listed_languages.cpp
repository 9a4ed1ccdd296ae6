#include "runtime/asr/listed_languages.h"

#include <mutex>

#include "hub/settings.h"
#include "runtime/asr/asr_model.h"
#include "runtime/parakeet/parakeet_model.h"
#include "runtime/sources/model_source.h"
#include "runtime/whisper/whisper_format.h"

namespace quire::runtime {

KnownLanguages languages_of(const Service& service, const ListedModel& model) {
  if (const auto loaded = service.if_loaded<AsrModel>(model)) return loaded->languages();
  try {
    const hub::OfflineScope offline;
    const std::unique_ptr<ModelSource> source = open_model_source(model.choice.source);
    // Its tokenizer may have to be read. Nobody can wait for that memory here, so only one is read at a time.
    static std::mutex reading;
    const std::scoped_lock lock(reading);
    Lease lease(service.ledger(), Account::requests);
    lease.record(model.needs.tokenizer);
    const bool is_whisper = source->config().text("model_type") == "whisper";
    return {is_whisper ? read_whisper_languages(*source) : parakeet_languages(source->tokenizer()), ""};
  } catch (const std::exception& error) {
    fail(Fault::internal, "cannot read the languages of {}: {}", model.name(), error.what());
  }
}

}  // namespace quire::runtime
