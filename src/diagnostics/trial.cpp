#include "diagnostics/trial.h"

#include <algorithm>
#include <chrono>
#include <future>

#include "runtime/memory/model_needs.h"
#include "runtime/registry/catalog.h"
#include "runtime/registry/start_up.h"
#include "runtime/whisper/whisper_runner.h"
#include "tasks/asr/whisper/beam_search.h"
#include "tasks/asr/whisper/spoken_language.h"

namespace quire::diagnostics {
namespace {

using RunnerStage = runtime::WhisperRunner::Stage;

// Charges the time and the device's traffic to one stage at a time.
class StageClock {
 public:
  explicit StageClock(const accel::Backend& backend) : backend_(backend) {}

  // Null charges nobody.
  void switch_to(StageCost* next) {
    const auto now = std::chrono::steady_clock::now();
    const accel::DeviceTraffic traffic = backend_.device_usage().value_or(accel::DeviceUsage{}).traffic;
    if (stage_ != nullptr) {
      stage_->seconds += std::chrono::duration<double>(now - since_).count();
      stage_->traffic += traffic.since(traffic_before_);
    }
    stage_ = next;
    since_ = now;
    traffic_before_ = traffic;
  }

 private:
  const accel::Backend& backend_;
  StageCost* stage_ = nullptr;
  std::chrono::steady_clock::time_point since_;
  accel::DeviceTraffic traffic_before_;
};

// Decodes one window as often as asked, with none of the checks and retries of a transcription.
class TrialPolicy final : public runtime::WindowPolicy {
 public:
  TrialPolicy(const runtime::WhisperModel& model, const accel::Backend& backend, const audio::Samples& samples,
              TrialRequest request)
      : model_(model), request_(std::move(request)), clock_(backend) {
    clock_.switch_to(&log_mel_);
    features_ = model.format.log_mel.features(samples);
    clock_.switch_to(nullptr);
  }

  // Returns the first prompt of a decode.
  Tokens start_decode() {
    decode_ = {};
    prompt_ = {.name = "prompt"};
    cached_ = {.name = "cached_decoder"};
    scan_ = {.name = "vocabulary"};
    search_.reset();
    return request_.language ? start_search(*request_.language) : Tokens{model_.format.special.start};
  }

  void enter(RunnerStage stage) {
    StageCost* cost = nullptr;
    if (stage == RunnerStage::encoder) cost = &encoder_;
    if (stage == RunnerStage::decoder) cost = decode_.margins.empty() ? &prompt_ : &cached_;
    if (stage == RunnerStage::lm_head) cost = &scan_;
    clock_.switch_to(cost);
  }

  std::optional<sampling::ScoreNeeds> needs(int sequence, int /*position*/,
                                            std::span<const Token> /*guesses*/) const override {
    return search_ ? search_->needs(sequence) : tasks::needs_of_start(model_.format);
  }

  void observe(int sequence, int /*position*/, sampling::Scores& scores) override {
    if (!search_) {
      const auto languages = tasks::language_probabilities(model_.format, {}, scores);
      decode_.language = std::ranges::max_element(languages, {}, [](const auto& entry) { return entry.second; })->first;
      return;
    }
    search_->observe(sequence, scores);
    const Tokens best = scores.refine_best();
    const Token runner_up = best.size() > 1 ? best[1] : best[0];
    decode_.margins.push_back(scores.values()[best[0]] - scores.values()[runner_up]);
  }

  batch::Decision decide() override {
    if (!search_) return restart_with(start_search(decode_.language));
    if (std::vector<batch::Continuation> next = search_->advance(); !next.empty()) return {.next = std::move(next)};
    keep_decode(search_->best().tokens);
    return std::ssize(decodes_) < request_.decodes ? restart_with(start_decode()) : batch::Decision();
  }

  void finish(const batch::Ending& ending) override { ending_.set_value(ending); }
  std::future<batch::Ending> ending() { return ending_.get_future(); }
  TrialResult result() const { return {.encoding = {log_mel_, encoder_}, .decodes = decodes_}; }

  std::vector<float> take_features() override { return std::move(features_); }
  std::vector<int> focus() const override { return {}; }
  std::span<const runtime::AttentionHead> watched_heads() const override { return {}; }
  void observe_attention(int /*head*/, int /*position*/, std::span<const float> /*weights*/) override {}

 private:
  static batch::Decision restart_with(Tokens prompt) {
    return {.next = {{.parent = 0, .keep = 0, .append = std::move(prompt)}}};
  }

  Tokens start_search(const std::string& language) {
    decode_.language = language;
    Tokens prompt = model_.format.opening(language, /*translate=*/false, /*timestamps=*/false);
    const int length = static_cast<int>(prompt.size());
    const int room = model_.context - length;
    const tasks::BeamSearch::Settings greedy{
        .width = 1, .prefix_length = length, .max_tokens = std::min(room, request_.most_tokens.value_or(room))};
    search_.emplace(model_.format, greedy);
    return prompt;
  }

  void keep_decode(Tokens tokens) {
    decode_.tokens = tokens;
    std::erase(tokens, model_.format.special.end);
    decode_.text = model_.tokenizer.decode(tokens, /*keep_special=*/false);
    decode_.stages = {prompt_, cached_, scan_};
    decodes_.push_back(std::move(decode_));
  }

  const runtime::WhisperModel& model_;
  const TrialRequest request_;
  StageClock clock_;
  std::vector<float> features_;
  StageCost log_mel_{.name = "log_mel"};
  StageCost encoder_{.name = "encoder"};
  std::vector<TrialDecode> decodes_;
  std::promise<batch::Ending> ending_;

  // Of the decode under way.
  TrialDecode decode_;
  std::optional<tasks::BeamSearch> search_;  // empty while its language is being detected
  StageCost prompt_;
  StageCost cached_;
  StageCost scan_;
};

// One window needs no KV budget. A text model alone is refused before it is downloaded.
std::vector<runtime::LoadedModel> load_for_trial(runtime::ServiceOptions options) {
  Trial::first_whisper_model(options);
  options.kv_budget = {.kind = runtime::KvBudget::Kind::fixed};
  const runtime::ListedModels models = runtime::ModelCatalog(options).list();
  runtime::checked_plan(models, runtime::models_to_pin(models, options), options);
  const std::unique_ptr<accel::Backend> backend = accel::make_backend(options.backend);
  std::vector<runtime::LoadedModel> loaded;
  for (const runtime::ListedModelPtr& model : models)
    loaded.push_back(runtime::load_model(*backend, model->choice, options, model->needs, model->index));
  backend->finish();
  return loaded;
}

const runtime::WhisperModel& first_whisper_among(const std::vector<runtime::LoadedModel>& loaded) {
  for (const runtime::LoadedModel& model : loaded) {
    if (model.served->kind != runtime::ModelKind::asr) continue;
    const auto& asr = static_cast<const runtime::AsrModel&>(*model.served);
    if (const auto* whisper = dynamic_cast<const runtime::WhisperModel*>(&asr)) return *whisper;
  }
  fail(Fault::internal, "no Whisper model was loaded");
}

}  // namespace

runtime::ModelChoice Trial::first_whisper_model(const runtime::ServiceOptions& options) {
  const std::vector<runtime::ModelNeeds> needs = runtime::needs_of_all(options);
  for (const runtime::ModelChoice& model : options.models) {
    if (std::holds_alternative<models::WhisperSpec>(runtime::read_model_outline(model.source).blueprint()))
      return model;
  }
  const runtime::ModelKind kind = needs.front().kind;
  fail(Fault::usage, "this needs a Whisper model, and {} is {} model", options.models.front().name,
       kind == runtime::ModelKind::asr ? "another kind of speech" : with_article(kind));
}

Trial::Trial(const runtime::ServiceOptions& options)
    : loaded_(load_for_trial(options)), model_(first_whisper_among(loaded_)) {}

TrialResult Trial::run(const audio::Samples& samples, const TrialRequest& request) const {
  auto& runner = dynamic_cast<runtime::WhisperRunner&>(*loaded_[model_.index].runner);
  const auto policy = std::make_shared<TrialPolicy>(model_, backend(), samples, request);
  runner.observe_stages([policy](RunnerStage stage) { policy->enter(stage); });
  std::future<batch::Ending> pending = policy->ending();

  batch::Engine engine({}, {});
  engine.add_model(model_.index, loaded_[model_.index].for_engine());
  const batch::Work work{
      .model = model_.index, .prompt = policy->start_decode(), .max_length = model_.context, .policy = policy};
  engine.open_request()->submit({work});
  const batch::Ending ending = pending.get();
  engine.stop();
  if (ending.error) throw Error(*ending.error);

  TrialResult result = policy->result();
  result.encoder_output = runner.encoder_output();
  return result;
}

}  // namespace quire::diagnostics
