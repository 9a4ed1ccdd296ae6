#include "tasks/asr/whisper/window_decoder.h"

#include <algorithm>
#include <cmath>
#include <exception>

#include "base/arithmetic.h"
#include "runtime/whisper/whisper_model.h"
#include "tasks/asr/compression_ratio.h"
#include "tasks/asr/whisper/beam_search.h"
#include "tasks/asr/whisper/coverage.h"
#include "tasks/asr/whisper/run_on.h"
#include "tasks/asr/whisper/token_rules.h"

namespace quire::tasks {
namespace {

// OpenAI's thresholds.
constexpr float kRepetitiveRatio = 2.4F;
constexpr float kLikelyNoSpeech = 0.6F;
constexpr float kTemperatureStep = 0.2F;
constexpr float kTemperatureLimit = 1.001F;  // 1, with room for the rounding of the steps
// The likeliest language must have this probability. Music spreads it over many languages, and singing does not.
constexpr float kClearLanguage = 0.6F;
// In frames. Less speech than this may be the detector's mistake.
constexpr int kBriefSpeech = 200;
// In frames. The halves of a shorter window are not worth decoding.
constexpr int kShortestDivided = 1000;

class WindowDecoder : public runtime::WindowPolicy {
 public:
  WindowDecoder(const runtime::WhisperModel& model, const TranscriptionOptions& options, WindowJob job)
      : model_(model),
        format_(model.format),
        options_(options),
        job_(std::move(job)),
        window_(job_.task.window),
        // Only a timestamp tells where to go on from a cut in speech.
        timestamps_(!options.without_timestamps || window_.open_ended),
        features_(format_.log_mel.features(window_.samples)) {
    // Over music, the model would copy words from its prompt with confidence.
    if (!job_.task.prompted || !window_.has_speech()) {
      job_.prompt.clear();
      job_.earlier.clear();
    }
    result_.had_context = !job_.prompt.empty() || !job_.earlier.empty();
    result_.reading.end = window_.activity.frames();
    result_.in_doubt = is_checked();
    if (job_.possible_languages.size() == 1) {
      result_.language = job_.possible_languages.front();
      start_attempt();
      start_position_ = static_cast<int>(std::ranges::find(prefix_, format_.special.start) - prefix_.begin());
    } else {
      prefix_ = {format_.special.start};
      utterances_ = utterances_of(window_.activity);
      if (utterances_.size() == 1) utterances_.clear();
    }
  }

  const Tokens& prefix() const { return prefix_; }
  int start_position() const { return start_position_; }

  std::vector<float> take_features() override { return std::move(features_); }

  std::optional<sampling::ScoreNeeds> needs(int sequence, int position,
                                            std::span<const Token> /*guesses*/) const override {
    const bool weighs_languages = hears_start_at(position) || stage_ == Stage::detecting;
    // The search masks tokens that the other weighs.
    if (searches_at(position)) return weighs_languages ? std::nullopt : search_->needs(sequence);
    return weighs_languages ? needs_of_start(format_)
                            : sampling::ScoreNeeds{.exactness = sampling::ScoreNeeds::Exactness::none};
  }

  void observe(int sequence, int position, sampling::Scores& scores) override try {
    if (hears_start_at(position)) {
      heard_start_ = true;
      scores.refine(format_.special.no_speech);
      no_speech_ = std::exp(scores.values()[format_.special.no_speech] - scores.log_sum());
      if (!window_.has_speech() && format_.multilingual()) {
        language_clarity_ = highest_of(language_probabilities(format_, {}, scores));
      }
    }
    if (stage_ == Stage::detecting) detect_language(scores);
    if (searches_at(position)) search_->observe(sequence, scores);
  } catch (const std::exception&) {
    // Kept for decide(), so that the other groups of the step go on.
    failure_ = std::current_exception();
  }

  batch::Decision decide() override {
    if (failure_) std::rethrow_exception(failure_);
    if (stage_ == Stage::aligning) return {};
    if (stage_ == Stage::detecting) return go_on_detecting();
    if (std::vector<batch::Continuation> next = search_->advance(); !next.empty()) return {std::move(next)};
    if (!checks_ending_) return judge_attempt();
    cut_run_on(model_, search_->best(), best_->hypothesis);
    return accept(*best_);
  }

  std::vector<int> focus() const override {
    return is_probing() ? blocks_for_language(window_.activity, utterances_[evidence_.size()]) : std::vector<int>();
  }

  std::span<const runtime::AttentionHead> watched_heads() const override {
    return stage_ == Stage::aligning ? format_.alignment_heads : std::span<const runtime::AttentionHead>();
  }

  void observe_attention(int head, int position, std::span<const float> weights) override {
    if (position < first_row_position_) return;
    for (audio::AttentionMap* map : {&result_.fine_attention, &result_.coarse_attention}) {
      if (map->rows > 0) map->record(head, position - first_row_position_, weights);
    }
  }

  void finish(const batch::Ending& ending) override {
    job_.task.window.storage.reset();
    std::exchange(job_.on_finish, {})(ending, std::move(result_));
  }

 private:
  enum class Stage { detecting, searching, aligning };
  struct Attempt {
    Hypothesis hypothesis;
    WindowQuality quality;

    bool repetitive() const { return hypothesis.loops || quality.compression_ratio > kRepetitiveRatio; }
    bool unsure() const { return quality.average_logprob < kUnsureLogprob; }
    bool failed() const { return unsure() || repetitive(); }
    auto merit() const { return std::tuple(!repetitive(), !hypothesis.loops, quality.average_logprob); }
  };

  // Each utterance shows its language in one step over the same encoding, and then the whole window does.
  bool is_probing() const { return evidence_.size() < utterances_.size(); }

  bool hears_start_at(int position) const { return !heard_start_ && !is_probing() && position == start_position_; }
  bool searches_at(int position) const { return stage_ == Stage::searching && position + 1 >= std::ssize(prefix_); }

  void detect_language(sampling::Scores& scores) {
    const audio::Activity& activity = window_.activity;
    const audio::FrameRange heard = is_probing() ? utterances_[evidence_.size()] : activity.whole();
    evidence_.push_back({language_probabilities(format_, job_.possible_languages, scores),
                         window_.has_speech() ? activity.speech_frames(heard) : heard.length()});
  }

  batch::Decision go_on_detecting() {
    if (evidence_.size() <= utterances_.size()) return replace_sequences({}, prefix_);
    const auto of_utterances = std::span(evidence_).first(utterances_.size());
    result_.evidence = joint_evidence(evidence_);
    result_.language = choose_language(*result_.evidence, job_.previous_language, job_.task.suspected_language);
    result_.languages = language_spans(utterances_, of_utterances);
    return result_.languages.size() > 1 ? batch::Decision() : restart();
  }

  float temperature_of(int attempt) const {
    return options_.temperature + kTemperatureStep * static_cast<float>(attempt);
  }

  void start_attempt() {
    Tokens context = job_.prompt;
    if (attempt_ == 0) context.insert(context.end(), job_.earlier.begin(), job_.earlier.end());
    const auto kept = std::min<std::ptrdiff_t>(std::ssize(context), model_.context / 2 - 1);
    prefix_.clear();
    if (kept > 0) prefix_.push_back(format_.special.previous);
    prefix_.insert(prefix_.end(), context.end() - kept, context.end());
    const bool timestamps = timestamps_ && !checks_ending_;
    const Tokens opening = format_.opening(result_.language, options_.translate, timestamps);
    prefix_.insert(prefix_.end(), opening.begin(), opening.end());
    result_.prompt_tokens = static_cast<int>(prefix_.size());

    const float temperature = temperature_of(attempt_);
    const int room = model_.context - result_.prompt_tokens - 2;  // the alignment pass adds two
    search_.emplace(format_, BeamSearch::Settings{.width = temperature > 0 ? 1 : options_.beam_size,
                                                  .temperature = temperature,
                                                  .attempt = attempt_,
                                                  .timestamps = timestamps,
                                                  .stop_loops = options_.temperature_fallback,
                                                  .prefix_length = result_.prompt_tokens,
                                                  .max_tokens = room,
                                                  .sound_end = content_end(window_.activity),
                                                  .empty_segment_limit = empty_segment_limit(window_)});
    stage_ = Stage::searching;
  }

  // Replaces the group with one sequence, and computes again only what differs from the present prefix.
  static batch::Decision replace_sequences(const Tokens& prefix, const Tokens& tokens) {
    const auto differs = std::mismatch(tokens.begin(), tokens.end() - 1, prefix.begin(), prefix.end()).first;
    return {
        {{.parent = 0, .keep = static_cast<int>(differs - tokens.begin()), .append = Tokens(differs, tokens.end())}}};
  }

  batch::Decision restart() {
    const Tokens before = prefix_;
    start_attempt();
    return replace_sequences(before, prefix_);
  }

  // With neither timestamps nor retries, what is asked for is the model's plain decode.
  bool is_checked() const { return window_.has_speech() && (timestamps_ || options_.temperature_fallback); }

  bool may_hold_words() const { return no_speech_ <= kLikelyNoSpeech && language_clarity_ >= kClearLanguage; }

  // The detector heard no speech, plenty, or only a little. The less it heard, the more is asked of the model's decode.
  bool holds_no_speech(const Attempt& attempt) const {
    if (!window_.has_speech()) return !may_hold_words() || attempt.failed();
    const audio::Activity& activity = window_.activity;
    if (activity.speech_frames(activity.whole()) >= kBriefSpeech) return !may_hold_words() && attempt.unsure();
    const bool contested = job_.task.passed_over || activity.is_noisy();
    return !may_hold_words() || (contested && attempt.failed() && no_speech_ > kLikelyNoSpeech / 2);
  }

  // A warmer retry escapes a loop by chance, and garbles the rest. Half of the window is often free of it.
  bool is_worth_dividing() const {
    return options_.temperature_fallback && may_hold_words() && window_.activity.frames() > kShortestDivided;
  }

  batch::Decision judge_attempt() {
    Attempt attempt{search_->best()};
    const std::string text =
        model_.tokenizer.decode(text_tokens(format_, attempt.hypothesis.tokens), /*keep_special=*/false);
    const std::size_t leading_space = text.starts_with(' ') ? 1 : 0;
    attempt.quality = {.temperature = temperature_of(attempt_),
                       .average_logprob = attempt.hypothesis.average_logprob(),
                       .compression_ratio = compression_ratio(std::string_view(text).substr(leading_space)),
                       .no_speech_probability = no_speech_};
    result_.loops = attempt.repetitive() && is_worth_dividing();
    if (result_.loops || holds_no_speech(attempt)) return {};

    const bool failed = attempt.failed();
    if (!best_ || attempt.merit() > best_->merit()) best_ = std::move(attempt);
    if (failed && options_.temperature_fallback && temperature_of(attempt_ + 1) < kTemperatureLimit) {
      ++attempt_;
      return restart();
    }
    return may_have_run_on(best_->hypothesis) ? check_ending() : accept(*best_);
  }

  bool may_have_run_on(const Hypothesis& hypothesis) const {
    return options_.temperature_fallback && window_.has_speech() && !window_.open_ended &&
           runs_past_the_end(model_, window_, hypothesis.tokens, hypothesis.logprobs);
  }

  // Decodes once more as at first, but without timestamps.
  batch::Decision check_ending() {
    checks_ending_ = true;
    attempt_ = 0;
    return restart();
  }

  batch::Decision accept(const Attempt& attempt) {
    result_.quality = attempt.quality;
    result_.tokens = attempt.hypothesis.tokens;
    if (attempt.hypothesis.loops) result_.tokens.resize(result_.tokens.size() - looping_tail(result_.tokens));
    result_.reading = read_window(model_, window_, result_.tokens, attempt.hypothesis.logprobs);
    const Tokens text = text_tokens(format_, result_.reading);
    result_.in_doubt = is_checked() && (result_.had_context || is_in_doubt(model_, window_.activity, result_.reading));
    if (!(options_.word_timestamps || result_.in_doubt) || text.empty() || format_.alignment_heads.empty()) return {};

    // The model reads the text back, and each position looks at where the next token is spoken.
    Tokens tokens = format_.opening(result_.language, options_.translate, /*timestamps=*/false);
    first_row_position_ = static_cast<int>(tokens.size()) - 1;
    tokens.insert(tokens.end(), text.begin(), text.end());
    tokens.push_back(format_.special.end);
    const int heads = static_cast<int>(format_.alignment_heads.size());
    const int rows = static_cast<int>(text.size()) + 2;
    const int positions = divide_up(result_.reading.end, 2);
    const std::size_t feature_count = std::size_t{audio::kWindowFrames} * format_.log_mel.bins();
    if (options_.word_timestamps) result_.fine_attention = audio::AttentionMap(heads, rows, positions);
    result_.coarse_attention = audio::AttentionMap(heads, rows, positions, /*most_weights=*/feature_count);
    stage_ = Stage::aligning;
    return replace_sequences({}, tokens);
  }

  const runtime::WhisperModel& model_;
  const runtime::WhisperFormat& format_;
  const TranscriptionOptions options_;
  WindowJob job_;
  const audio::Window& window_;  // owned by job_
  const bool timestamps_;
  std::vector<float> features_;

  Stage stage_ = Stage::detecting;
  std::vector<audio::FrameRange> utterances_;  // whose languages are to be compared
  std::vector<LanguageEvidence> evidence_;     // of each, and then of the whole window
  Tokens prefix_;
  int start_position_ = 0;  // of the start token, in the first prefix
  bool heard_start_ = false;
  float no_speech_ = 0;
  float language_clarity_ = 1;  // the likeliest language's probability, where the detector heard no speech
  int attempt_ = 0;
  std::optional<BeamSearch> search_;
  std::optional<Attempt> best_;
  bool checks_ending_ = false;  // the search is only to tell where best_ should end
  int first_row_position_ = 0;
  WindowResult result_;
  std::exception_ptr failure_;
};

}  // namespace

batch::Work window_work(const runtime::WhisperModel& model, const TranscriptionOptions& options, WindowJob job) {
  const auto decoder = std::make_shared<WindowDecoder>(model, options, std::move(job));
  const int width = options.temperature > 0 ? 1 : options.beam_size;
  return {.model = model.index,
          .prompt = decoder->prefix(),
          .outputs_from = decoder->start_position(),
          .max_length = model.context,
          .width = width,
          .policy = decoder,
          .description = fmt::format("a window of audio with a beam size of {}", width)};
}

}  // namespace quire::tasks
