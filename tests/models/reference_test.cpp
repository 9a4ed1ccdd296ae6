// The tiny checkpoints against what transformers gave for them.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "audio/dsp/log_mel.h"
#include "base/json_file.h"
#include "models/blueprint.h"
#include "models/weights/safetensors.h"
#include "support/files.h"

namespace quire::models {
namespace {

using execution::KvMode;
using execution::Precision;
using Floats = std::vector<float>;

constexpr float kTolerance = 2e-4F;

// As in the script that made the checkpoints.
Floats test_signal() {
  Floats samples;
  for (int index = 0; index < 48000; ++index) {
    const double t = index / 16000.;
    const auto wave = [](double turns) { return std::sin(2 * std::numbers::pi * turns); };
    samples.push_back(static_cast<float>(0.4 * wave(200 * t + 600 * t * t) + 0.2 * wave(3 * t) * wave(1000 * t)));
  }
  return samples;
}

float largest_difference(std::span<const float> actual, const Floats& expected) {
  EXPECT_EQ(actual.size(), expected.size());
  float largest = 0;
  for (std::size_t at = 0; at < actual.size(); ++at) {
    largest = std::isnan(actual[at]) ? INFINITY : std::max(largest, std::abs(actual[at] - expected[at]));
  }
  return largest;
}

float share_of_spread(std::span<const float> actual, const Floats& expected) {
  return largest_difference(actual, expected) / (std::ranges::max(expected) - std::ranges::min(expected));
}

// A loaded checkpoint with the blocks of one sequence. A Whisper one has heard the test signal.
class Loaded {
 public:
  Loaded(const std::string& name, const accel::BackendOptions& options, KvMode mode)
      : backend_(accel::make_backend(options)) {
    const std::filesystem::path folder = testing::fixture("models") / name;
    Checkpoint checkpoint(folder, read_safetensors(folder, backend_->math()), *backend_);
    Blueprint blueprint = read_blueprint(execution::Config::read(folder / "config.json"), checkpoint);
    auto* whisper = std::get_if<WhisperSpec>(&blueprint);
    LanguageModelSpec& spec = whisper != nullptr ? whisper->language_model : std::get<LanguageModelSpec>(blueprint);
    model_ = std::make_unique<LanguageModel>(
        calibrate_and_pack(*backend_, std::move(spec), mode, Tokens{5, 80, 31, 270, 44, 261}, no_cache_));
    pass_ = std::make_unique<LanguageModelPass>(*backend_, *model_);
    sequence_ = std::make_unique<LoneSequence>(*backend_, model_->decoder, mode, kMostTokens);
    if (whisper != nullptr) encode(*whisper);
  }

  // Computes `tokens` from `position` on, and returns the scores after the last. The sequence is `length` long.
  Floats scores(std::span<const Token> tokens, int position, std::size_t length) {
    SequenceInput input{tokens, position, 1, sequence_->blocks()};
    input.blocks.is_long = std::cmp_greater(length, model_->decoder.longest_short_sequence());
    const accel::Rows state = pass_->forward(*backend_, {{&input, 1}, &sequence_->cache()});
    pass_->compute_logits(*backend_, state);
    const std::span<float> row = model_->lm_head.add_exact_terms(
        backend_->read(pass_->logit_rows(1)).data, {backend_->read(state).data, Bytes(state.buffer->columns())});
    return {row.begin(), row.end()};
  }

  Floats scores(const Tokens& prompt) { return scores(prompt, 0, prompt.size()); }

  // Errors add up over the layers.
  float error_growth() const { return model_->decoder.shape.layers > 3 ? 2 : 1; }
  bool has_experts() const { return model_->decoder.experts() != nullptr; }

  Floats encoder_output;

 private:
  PackedCache no_cache_;
  static constexpr int kMostTokens = 512;

  void encode(WhisperSpec& whisper) {
    const PackedLinears linears = LinearPacker(*backend_, std::move(whisper.encoder_linears), no_cache_).finish();
    const accel::KvStore& store = *sequence_->cache().full;
    WhisperEncoderPass pass(*backend_, whisper.encoder, linears, store.layout());
    pass.start(*backend_, audio::LogMel(whisper.encoder.mel_bins).features(test_signal()));
    for (int stage = 0; stage < pass.stages(); ++stage)
      pass.run_stage(*backend_, stage, store, sequence_->blocks().cross_table);
    encoder_output = pass.output(*backend_);
  }

  std::unique_ptr<accel::Backend> backend_;
  std::unique_ptr<LanguageModel> model_;
  std::unique_ptr<LanguageModelPass> pass_;
  std::unique_ptr<LoneSequence> sequence_;
};

class TinyCheckpoint : public ::testing::TestWithParam<std::string> {
 protected:
  nlohmann::json expected_ = read_json_object(testing::fixture("models") / GetParam() / "expected.json");
};

TEST_P(TinyCheckpoint, EqualsTransformersInFp32) {
  for (const accel::Isa isa : accel::supported_isas()) {
    SCOPED_TRACE(name_of(isa));
    Loaded loaded(GetParam(), {.precision = Precision::fp32, .isa = isa}, KvMode::fp32);
    if (expected_.contains("encoder_rows")) {
      const Floats& states = loaded.encoder_output;
      ASSERT_FALSE(states.empty());
      for (const auto& [row, values] : expected_["encoder_rows"].items()) {
        EXPECT_LT(largest_difference(std::span(states).subspan(std::stoi(row) * values.size(), values.size()), values),
                  kTolerance);
      }
    }
    for (const nlohmann::json& recorded : expected_["cases"]) {
      const Tokens prompt = recorded["prompt_tokens"];
      Floats scores = loaded.scores(prompt);
      EXPECT_LT(largest_difference(scores, recorded["logits"]), kTolerance);
      int position = static_cast<int>(prompt.size());
      for (const Token token : recorded["tokens"].get<Tokens>()) {
        ASSERT_EQ(std::ranges::max_element(scores) - scores.begin(), token) << "at " << position;
        scores = loaded.scores({&token, 1}, position++, prompt.size());
      }
    }
  }
}

TEST_P(TinyCheckpoint, StaysNearTransformersInFp16) {
  const nlohmann::json& recorded = expected_["cases"][0];
  Loaded loaded(GetParam(), {.precision = Precision::fp16}, KvMode::fp16);
  EXPECT_LT(share_of_spread(loaded.scores(recorded["prompt_tokens"].get<Tokens>()), recorded["logits"]),
            0.002F * loaded.error_growth());
}

// Where two experts nearly tie, rounding chooses the other one and that token's scores jump. So a mixture is held to
// the limit at its median token, and other models at the recorded one too.
TEST_P(TinyCheckpoint, StaysNearTransformersInInt8) {
  const nlohmann::json& recorded = expected_["cases"][0];
  const Tokens long_prompt = expected_["cases"].back()["prompt_tokens"];
  Loaded exact(GetParam(), {.precision = Precision::fp32}, KvMode::fp32);
  for (const accel::Isa isa : accel::supported_isas()) {
    SCOPED_TRACE(name_of(isa));
    Loaded loaded(GetParam(), {.precision = Precision::int8, .isa = isa}, KvMode::fp16);
    const float limit = 0.06F * loaded.error_growth();
    Floats errors;
    for (const Token& token : long_prompt) {
      const auto scores_of = [&](Loaded& model) {
        return model.scores({&token, 1}, static_cast<int>(errors.size()), long_prompt.size());
      };
      errors.push_back(share_of_spread(scores_of(loaded), scores_of(exact)));
    }
    std::ranges::sort(errors);
    EXPECT_LT(errors[errors.size() / 2], limit);
    if (loaded.has_experts()) continue;
    EXPECT_LT(share_of_spread(loaded.scores(recorded["prompt_tokens"].get<Tokens>()), recorded["logits"]), limit);
  }
}

TEST_P(TinyCheckpoint, GivesTheSameBitsInChunksAndOnAnyThreads) {
  const Tokens prompt = expected_["cases"].back()["prompt_tokens"];
  const Floats whole = Loaded(GetParam(), {.threads = 1}, KvMode::fp16).scores(prompt);
  Loaded loaded(GetParam(), {.threads = 3}, KvMode::fp16);
  for (const std::size_t chunk : {1, 13}) {
    Floats scores;
    for (std::size_t at = 0; at < prompt.size(); at += chunk) {
      scores = loaded.scores(std::span(prompt).subspan(at, std::min(chunk, prompt.size() - at)), static_cast<int>(at),
                             prompt.size());
    }
    EXPECT_EQ(scores, whole);
  }
}

std::vector<std::string> tiny_checkpoints() {
  std::vector<std::string> names;
  for (const auto& folder : std::filesystem::directory_iterator(testing::fixture("models")))
    names.push_back(folder.path().filename());
  std::ranges::sort(names);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Of, TinyCheckpoint, ::testing::ValuesIn(tiny_checkpoints()));

}  // namespace
}  // namespace quire::models
