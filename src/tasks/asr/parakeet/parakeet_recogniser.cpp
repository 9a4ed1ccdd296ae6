#include "tasks/asr/parakeet/parakeet_recogniser.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/ascii.h"
#include "runtime/asr/language_names.h"
#include "runtime/parakeet/transducer_policy.h"
#include "tasks/asr/parakeet/transducer_review.h"
#include "tasks/asr/parakeet/written_language.h"

namespace quire::tasks {
namespace {

// The language of a shorter text is told wrongly up to one time in twenty.
constexpr std::size_t kTellingBytes = 40;

class EmissionCollector final : public runtime::TransducerPolicy {
 public:
  using OnFinish = std::function<void(const batch::Ending&, std::vector<runtime::Emission>)>;

  EmissionCollector(std::vector<float> features, OnFinish on_finish)
      : features_(std::move(features)), on_finish_(std::move(on_finish)) {}

  std::vector<float> take_features() override { return std::move(features_); }
  void observe(std::vector<runtime::Emission> emissions) override { emissions_ = std::move(emissions); }
  void finish(const batch::Ending& ending) override { std::exchange(on_finish_, {})(ending, std::move(emissions_)); }

 private:
  std::vector<float> features_;
  std::vector<runtime::Emission> emissions_;
  OnFinish on_finish_;
};

// These only guide a search, so a transcript without them is still an answer to the request.
std::vector<std::string_view> unused_fields(const TranscriptionOptions& options) {
  const auto has_text = [](const std::string& text) { return !trim(text).empty(); };
  const std::pair<std::string_view, bool> fields[]{{"prompt", has_text(options.prompt)},
                                                   {"keywords", std::ranges::any_of(options.keywords, has_text)},
                                                   {"temperature", options.temperature > 0},
                                                   {"beam_size", options.beam_size > 1},
                                                   {"condition_on_previous_text", options.condition_on_previous_text}};
  std::vector<std::string_view> names;
  for (const auto& [name, is_set] : fields) {
    if (is_set) names.push_back(name);
  }
  return names;
}

class ParakeetRecogniser final : public Recogniser {
 public:
  ParakeetRecogniser(const runtime::ParakeetModel& model, const TranscriptionOptions& options)
      : model_(model), options_(options), expected_(model.languages().possible(options.language, options.languages)) {}

  void start_track() override { language_ = expected_.size() == 1 ? expected_.front() : ""; }

  batch::Work work_for(const WindowTask& task, OnFinish on_finish) override {
    std::vector<float> features = model_.mel.features(task.window.samples);
    const int frames = static_cast<int>(features.size()) / model_.mel.bins();
    const auto finish = [this, on_finish = std::move(on_finish)](const batch::Ending& ending,
                                                                 std::vector<runtime::Emission> emissions) {
      on_finish(ending, [this, emissions = std::move(emissions)](const WindowTask& decoded) mutable {
        return review(decoded, std::move(emissions));
      });
    };
    return {.model = model_.index,
            .encoder_stages = model_.stages_for(frames),
            .policy = std::make_shared<EmissionCollector>(std::move(features), finish),
            .description = "a window of audio"};
  }

  void complete(Transcript& transcript) const override {
    if (transcript.language.empty() && expected_.size() == 1) transcript.language = expected_.front();
    if (const std::vector<std::string_view> unused = unused_fields(options_); !unused.empty()) {
      transcript.warnings.note(
          fmt::format("'{}' had no effect: Parakeet takes no prompt, and always chooses its likeliest token",
                      fmt::join(unused, "', '")));
    }
    for (const auto& [code, seconds] : unexpected_) {
      transcript.warnings.note(
          fmt::format("the text from {:.2f} s is in {}, which was not asked for: Parakeet cannot be held to a language",
                      seconds, runtime::language_name(code)));
    }
    if (first_doubt_) {
      transcript.warnings.note(
          fmt::format("{:.0f} s of speech, the first at {:.2f} s, gave only guesses or no words: it may be unclear, or "
                      "in a language that this model does not know",
                      doubtful_seconds_, *first_doubt_));
    }
  }

 private:
  WindowReview review(const WindowTask& task, std::vector<runtime::Emission> emissions) {
    TransducerReview result = review_emissions(model_, options_, task, std::move(emissions));
    for (const audio::FrameRange frames : result.doubtful) note_doubt(task.window, frames);
    if (language_.empty()) follow_language(model_.tokenizer.decode(result.review.tokens, /*keep_special=*/false));
    for (auto& piece : result.review.pieces) {
      if (Segment* segment = std::get_if<Segment>(&piece)) name_language(*segment);
    }
    return std::move(result.review);
  }

  void note_doubt(const audio::Window& window, audio::FrameRange frames) {
    const double start = window.seconds_at(frames.start);
    first_doubt_ = std::min(first_doubt_.value_or(start), start);
    doubtful_seconds_ += static_cast<double>(window.activity.speech_frames(frames)) / audio::kFramesPerSecond;
  }

  void follow_language(const std::string& text) {
    if (text.size() >= kTellingBytes)
      language_ = written_language(text, model_.languages().codes()).value_or(language_);
  }

  // The model does not say which language it heard, so the text must. A short one goes on in the last language.
  void name_language(Segment& segment) {
    follow_language(segment.text);
    if (language_.empty()) {
      const std::set<std::string> asked(expected_.begin(), expected_.end());
      segment.language =
          written_language(segment.text, asked.empty() ? model_.languages().codes() : asked).value_or("");
      return;
    }
    segment.language = language_;
    if (!expected_.empty() && std::ranges::count(expected_, language_) == 0)
      unexpected_.emplace(language_, segment.start);
  }

  const runtime::ParakeetModel& model_;
  const TranscriptionOptions& options_;
  const std::vector<std::string> expected_;   // none: any
  std::string language_;                      // of the latest text; empty until one is clear
  std::map<std::string, double> unexpected_;  // where each such language begins
  double doubtful_seconds_ = 0;
  std::optional<double> first_doubt_;
};

}  // namespace

void check_options(const runtime::ParakeetModel& model, const TranscriptionOptions& options) {
  if (!options.translate) return;
  throw Error(
      Fault::invalid,
      fmt::format("{} only transcribes. To translate, use a Whisper model, such as large-v3 or small", model.name),
      "model");
}

std::unique_ptr<Recogniser> recogniser_for(const runtime::ParakeetModel& model, const TranscriptionOptions& options) {
  return std::make_unique<ParakeetRecogniser>(model, options);
}

Bytes bytes_to_decode(const runtime::ParakeetModel& model, const TranscriptionOptions& /*options*/,
                      std::size_t samples) {
  return samples / audio::kFrameSamples * model.mel.bins() * sizeof(float);
}

}  // namespace quire::tasks
