#include "tasks/asr/whisper/whisper_recogniser.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/ascii.h"
#include "tasks/asr/whisper/review.h"
#include "tasks/asr/whisper/window_decoder.h"

namespace quire::tasks {
namespace {

class WhisperRecogniser final : public Recogniser {
 public:
  WhisperRecogniser(const runtime::WhisperModel& model, const TranscriptionOptions& options)
      : model_(model),
        options_(options),
        possible_languages_(model.languages().possible(options.language, options.languages)) {
    std::string hints = options.prompt;
    for (const std::string& keyword : options.keywords) hints += " " + keyword + ",";
    if (trim(hints).empty()) return;
    const std::string prompt = " " + std::string(trim(hints));
    prompt_ = text_tokens(model.format, model.tokenizer.encode(prompt, {.add_special = false, .parse_special = false}));
  }

  batch::Work work_for(const WindowTask& task, OnFinish on_finish) override {
    WindowJob job{.task = task,
                  .possible_languages = possible_languages_,
                  .previous_language = language_,
                  .prompt = prompt_,
                  .earlier = earlier_};
    job.on_finish = [this, on_finish = std::move(on_finish)](const batch::Ending& ending, WindowResult result) {
      on_finish(ending, [this, result = std::move(result)](const WindowTask& decoded) mutable {
        return review(decoded, std::move(result));
      });
    };
    return window_work(model_, options_, std::move(job));
  }

  void keep(const Segment& segment) override {
    language_ = segment.language;
    if (options_.condition_on_previous_text) remember(segment);
  }

  void start_track() override { earlier_.clear(); }

  void complete(Transcript& transcript) const override {
    if (possible_languages_.size() == 1) transcript.language = possible_languages_.front();
  }

 private:
  std::optional<WindowReview> review(const WindowTask& task, WindowResult result) const {
    // If the language has changed since the window set out, and that changes its own, it is left to be decoded again.
    // So the transcript does not depend on how many windows are in flight.
    if (result.evidence && choose_language(*result.evidence, language_, task.suspected_language) != result.language) {
      return std::nullopt;
    }
    Tokens tokens = std::move(result.tokens);
    const int prompt_tokens = result.prompt_tokens;
    WindowReview review = review_window(model_, options_, task, std::move(result));
    review.tokens = std::move(tokens);
    review.prompt_tokens = prompt_tokens;
    return review;
  }

  void remember(const Segment& segment) {
    // As in OpenAI's code: text that needed a higher temperature would mislead the next window.
    constexpr float kWarmestRemembered = 0.5F;
    earlier_.insert(earlier_.end(), segment.tokens.begin(), segment.tokens.end());
    const std::ptrdiff_t kept = segment.quality.temperature > kWarmestRemembered ? 0 : model_.context / 2;
    earlier_.erase(earlier_.begin(), earlier_.end() - std::min(kept, std::ssize(earlier_)));
  }

  const runtime::WhisperModel& model_;
  const TranscriptionOptions& options_;
  const std::vector<std::string> possible_languages_;  // none: any
  std::optional<std::string> language_;                // of the latest speech
  Tokens prompt_;
  Tokens earlier_;
};

}  // namespace

void check_options(const runtime::WhisperModel& model, const TranscriptionOptions& options) {
  if (options.translate && !model.format.multilingual()) {
    throw Error(Fault::invalid, fmt::format("{} knows only English, so it cannot translate", model.name), "model");
  }
  if (options.translate && model.format.pruned_decoder) {
    throw Error(
        Fault::invalid,
        fmt::format("{} was not trained to translate: like large-v3-turbo and the distilled models, it has a "
                    "pruned decoder that learned only to transcribe. Use a full model, such as large-v3 or small",
                    model.name),
        "model");
  }
  if (options.word_timestamps && !model.times_words()) {
    throw Error(Fault::invalid,
                fmt::format("{} cannot time words: its generation_config.json has no alignment_heads", model.name),
                "timestamp_granularities");
  }
}

std::unique_ptr<Recogniser> recogniser_for(const runtime::WhisperModel& model, const TranscriptionOptions& options) {
  return std::make_unique<WhisperRecogniser>(model, options);
}

Bytes bytes_to_decode(const runtime::WhisperModel& model, const TranscriptionOptions& options, std::size_t samples) {
  const Bytes features = Bytes{audio::kWindowFrames} * model.format.log_mel.bins() * sizeof(float);
  const Bytes positions = divide_up<Bytes>(samples, 2 * audio::kFrameSamples);
  const Bytes attention = model.format.alignment_heads.size() * model.context * positions * sizeof(float);
  return features + (options.word_timestamps ? attention : 0);
}

}  // namespace quire::tasks
