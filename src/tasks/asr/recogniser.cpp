#include "tasks/asr/recogniser.h"

#include "tasks/asr/parakeet/parakeet_recogniser.h"
#include "tasks/asr/whisper/whisper_recogniser.h"

namespace quire::tasks {
namespace {

// Each family has an overload of check_options(), recogniser_for() and bytes_to_decode().
template <typename Visitor>
auto visit_family(const runtime::AsrModel& model, const Visitor& visitor) {
  if (const auto* parakeet = dynamic_cast<const runtime::ParakeetModel*>(&model)) return visitor(*parakeet);
  return visitor(dynamic_cast<const runtime::WhisperModel&>(model));
}

}  // namespace

void check_transcription(const runtime::AsrModel& model, const TranscriptionOptions& options) {
  model.languages().possible(options.language, options.languages);
  if (options.beam_size < 1 || options.beam_size > kMaxBeamSize) {
    throw Error(Fault::invalid, fmt::format("'beam_size' must be from 1 to {}", kMaxBeamSize), "beam_size");
  }
  visit_family(model, [&](const auto& of_family) { check_options(of_family, options); });
}

std::unique_ptr<Recogniser> make_recogniser(const runtime::AsrModel& model, const TranscriptionOptions& options) {
  return visit_family(model, [&](const auto& of_family) { return recogniser_for(of_family, options); });
}

Bytes decoding_bytes(const runtime::AsrModel& model, const TranscriptionOptions& options, std::size_t samples) {
  return visit_family(model, [&](const auto& of_family) { return bytes_to_decode(of_family, options, samples); });
}

}  // namespace quire::tasks
