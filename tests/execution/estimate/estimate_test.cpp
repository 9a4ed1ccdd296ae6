#include "execution/estimate/estimate.h"

#include <gtest/gtest.h>

#include "execution/estimate/advisor.h"
#include "execution/inline_config.h"
#include "support/errors.h"

namespace quire::execution {
namespace {

using ::testing::HasSubstr;

// Every config in this file is reconstructed from the model's dimensions, and is not the published file.
constexpr const char* kGpt2 = R"({"n_layer": 12, "n_embd": 768, "n_head": 12, "n_inner": null, "vocab_size": 50257})";
constexpr const char* kSantacoder =
    R"({"n_layer": 24, "n_embd": 2048, "n_head": 16, "n_inner": 8192, "multi_query": true, "vocab_size": 49280})";
constexpr const char* kPhi2 = R"({"num_hidden_layers": 32, "hidden_size": 2560, "num_attention_heads": 32})";
constexpr const char* kLatent = R"({"num_hidden_layers": 27, "kv_lora_rank": 448, "qk_rope_head_dim": 64})";

Estimate estimate_of(std::string_view config, Workload workload = {}, std::optional<Bytes> weights = std::nullopt) {
  return estimate_memory(inline_config(config), {weights, ""}, workload);
}

KvGeometry geometry_of(std::string_view config) { return read_kv_geometry(inline_config(config)).value.value(); }

// Four heads of 8, so a layer that attends keeps 128 bytes a token.
std::string small_model(std::string_view more) {
  return fmt::format(R"({{"num_hidden_layers": 8, "hidden_size": 32, "num_attention_heads": 4, {}}})", more);
}

TEST(Estimate, StandardModelsToTheByte) {
  const std::vector<std::tuple<const char*, Bytes, Bytes>> models{
      {kGpt2, 301'989'888, 7'964'834},
      {kSantacoder, 100'663'296, 21'070'080},
      {R"({"model_type": "gpt_neox", "num_hidden_layers": 16, "hidden_size": 2048, "num_attention_heads": 8,
           "intermediate_size": 8192, "vocab_size": 50304})",
       1'073'741'824, 21'072'128},
      {R"({"model_type": "helium", "num_hidden_layers": 24, "hidden_size": 2560, "num_attention_heads": 20,
           "num_key_value_heads": 20, "head_dim": 128, "intermediate_size": 7040, "vocab_size": 48000})",
       2'013'265'920, 19'756'800},
      {R"({"model_type": "bailing_moe", "num_hidden_layers": 28, "hidden_size": 2048, "num_attention_heads": 16,
           "num_key_value_heads": 4, "intermediate_size": 1408, "vocab_size": 126464})",
       469'762'048, 7'330'816}};
  for (const auto& [config, kv, activation] : models) {
    EXPECT_EQ(geometry_of(config).kind, KvKind::standard) << config;
    EXPECT_EQ(estimate_of(config).kv.value, kv) << config;
    EXPECT_EQ(estimate_of(config).activation.value, activation) << config;
  }
}

TEST(Estimate, TotalsOfGpt2) {
  EXPECT_EQ(estimate_of(kGpt2, {}, 548'090'880).total(), 1'028'061'755);
  EXPECT_EQ(estimate_of(kGpt2, {.context = 0}, 548'090'880).overhead.value, 109'618'175);
  EXPECT_EQ(estimate_of(kGpt2, {.context = 100, .batch = 3}).activation.value, 2 * 3 * 100 * 3840 * 2 + 3 * 50257 * 2);
}

TEST(Estimate, WhisperCountsItsDecoder) {
  const std::vector<std::tuple<int, int, Bytes>> sizes{{4, 6, 6'144},    {6, 8, 12'288},    {12, 12, 36'864},
                                                       {24, 16, 98'304}, {32, 20, 163'840}, {4, 20, 20'480}};
  for (const auto& [layers, heads, per_token] : sizes) {
    const std::string config = fmt::format(R"({{"num_hidden_layers": 32, "decoder_layers": {}, "d_model": {},
        "decoder_attention_heads": {}, "max_source_positions": 1500}})",
                                           layers, heads * 64, heads);
    EXPECT_EQ(geometry_of(config).bytes_per_token(KvMode::fp16), per_token);
    EXPECT_EQ(estimate_of(config, {.batch = 2}).cross_kv.value, per_token * 1500);
  }
}

TEST(Estimate, AnUnknownPartNamesItsField) {
  const Estimate estimate = estimate_of(R"({"n_embd": 768, "n_head": 12, "vocab_size": 50257})", {}, 1000);
  EXPECT_EQ(estimate.kv.value, std::nullopt);
  EXPECT_THAT(estimate.kv.basis, HasSubstr("n_layer"));
  EXPECT_EQ(estimate.total(), std::nullopt);
  EXPECT_EQ(estimate.known_total, 1000 + 199 + 7'964'834);
  EXPECT_THAT(estimate_of(R"({"n_layer": 2, "n_embd": 8, "n_head": 0})").kv.basis, HasSubstr("n_head): it is 0"));
  EXPECT_THAT(estimate_of(R"({"n_layer": 2, "n_head": 2})").kv.basis, HasSubstr("hidden size"));
  EXPECT_EQ(estimate_of(R"({"n_layer": 2, "n_head": 2, "head_dim": 4})").kv.value, 2 * 2 * 4 * 4 * 8192);
}

TEST(Estimate, AbsurdSizesNeverWrapAround) {
  EXPECT_EQ(estimate_of(R"({"n_layer": 18446744073709551615, "n_embd": 8, "n_head": 2})").kv.value, std::nullopt);
  EXPECT_ERROR(estimate_of(R"({"n_layer": 9, "n_head": 4294967296, "head_dim": 4294967296})"), "beyond any machine");
}

TEST(Estimate, KindsOfLayers) {
  const std::vector<std::tuple<const char*, KvKind, int>> cases{
      {R"("model_type": "mamba2")", KvKind::state_space, 0},
      {R"("hybrid_override_pattern": "M*M-M*M-")", KvKind::hybrid, 2 * 100},
      {R"("attn_layer_period": 3, "attn_layer_offset": 2)", KvKind::hybrid, 2 * 100},
      {R"("full_attention_interval": 4)", KvKind::hybrid, 2 * 100},
      {R"("layers_block_type": ["mamba", "hybrid", "mamba"])", KvKind::hybrid, 100},
      {R"("sliding_window": 10)", KvKind::sliding_window, 8 * 10},
      {R"("sliding_window": 10, "use_sliding_window": false)", KvKind::standard, 8 * 100},
      {R"("sliding_window": 10, "max_window_layers": 6)", KvKind::sliding_window, 6 * 100 + 2 * 10},
      {R"("sliding_window": 10, "model_type": "gemma2")", KvKind::sliding_window, 4 * 100 + 4 * 10},
      {R"("attention_chunk_size": 10)", KvKind::sliding_window, 2 * 100 + 6 * 10},
      {R"("model_type": "qwen3")", KvKind::standard, 8 * 100 * 128 / 8},
      {R"("num_kv_shared_layers": 3)", KvKind::standard, 5 * 100},
      {R"("per_layer_config": {"03": {"head_dim": 16}})", KvKind::standard, 9 * 100},
      {R"("model_type": "falcon", "multi_query": true, "num_kv_heads": 4)", KvKind::standard, 8 * 100 / 4}};
  for (const auto& [more, kind, layer_tokens] : cases) {
    const KvGeometry geometry = geometry_of(small_model(more));
    EXPECT_EQ(geometry.kind, kind) << more;
    EXPECT_EQ(geometry.sequence_bytes(KvMode::fp16, 100), 128 * layer_tokens) << more;
  }
}

TEST(Estimate, QuantisedModesCountTheirScales) {
  EXPECT_EQ(geometry_of(kGpt2).bytes_per_token(KvMode::fp32), 144 * (256 + 256));
  EXPECT_EQ(geometry_of(kGpt2).bytes_per_token(KvMode::int8), 144 * (66 + 66));
  EXPECT_EQ(geometry_of(kGpt2).bytes_per_token(KvMode::turbo4), 144 * (66 + 34));
  EXPECT_ERROR(estimate_of(kPhi2, {.kv_mode = KvMode::turbo4}), "power of two, and this one is 80");
}

TEST(Estimate, PrecisionConvertsOnlyFloats) {
  const std::vector<TensorInfo> tensors{{"BF16", {50}, 0, 100}, {"F32", {10}, 100, 40}, {"I64", {1}, 140, 8}};
  EXPECT_EQ(weights_of(tensors, std::nullopt).value, 148);
  EXPECT_EQ(weights_of(tensors, Precision::fp32).value, 248);
  EXPECT_EQ(weights_of(tensors, Precision::int8).value, 68);
}

TEST(Estimate, AutomaticBudget) {
  EXPECT_EQ(automatic_kv_budget(1301, 100, 400), 600);
  EXPECT_EQ(automatic_kv_budget(500, 100, 400), 0);
  EXPECT_EQ(automatic_kv_budget(50, 100, 0), 0);
}

TEST(Advisor, TakesTheMostAccurateModeThatFits) {
  const auto mode_with = [](Bytes room) { return advise_kv_mode(geometry_of(kGpt2), {.context = 1000}, room).mode; };
  EXPECT_EQ(mode_with(36'864'000), KvMode::fp16);
  EXPECT_EQ(mode_with(36'863'999), KvMode::int8);
  EXPECT_EQ(mode_with(19'007'999), KvMode::turbo4);
  EXPECT_THAT(advise_kv_mode(geometry_of(kGpt2), {}, 0).reason, HasSubstr("lower the context"));
}

TEST(Advisor, GoesByTheContextWhenTheRoomIsUnknown) {
  const auto mode_at = [](std::uint64_t context) {
    return advise_kv_mode(geometry_of(kSantacoder), {.context = context}, std::nullopt).mode;
  };
  EXPECT_EQ(mode_at(4096), KvMode::fp16);
  EXPECT_EQ(mode_at(32768), KvMode::int8);
  EXPECT_EQ(mode_at(32769), KvMode::turbo4);
}

TEST(Advisor, NeverAdvisesTurboWhereItCannotRun) {
  for (const char* config : {kPhi2, kLatent}) {
    EXPECT_EQ(advise_kv_mode(geometry_of(config), {.context = 100'000}, std::nullopt).mode, KvMode::int8);
    EXPECT_EQ(advise_kv_mode(geometry_of(config), {}, 0).mode, KvMode::int8);
  }
}

}  // namespace
}  // namespace quire::execution
