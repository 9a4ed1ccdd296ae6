#include <gtest/gtest.h>

#include <vector>

#include "base/file.h"
#include "execution/estimate/estimate.h"
#include "execution/inline_config.h"
#include "support/files.h"

namespace quire::execution {
namespace {

constexpr Bytes kTokens = 16384;  // above Llama 4's chunk

// fp16 K and V.
constexpr Bytes attention(Bytes layers, Bytes kv_heads, Bytes head_size, Bytes tokens = kTokens) {
  return layers * kv_heads * head_size * 2 * 2 * tokens;
}

constexpr Bytes compressed(Bytes layers, Bytes rank, Bytes rotary) { return layers * (rank + rotary) * 2 * kTokens; }

struct PublishedConfig {
  const char* name;
  KvKind kind;
  Bytes kv_bytes;
};

std::vector<PublishedConfig> published_configs() {
  using enum KvKind;
  return {
      {"chatglm2-6b", standard, attention(28, 2, 128)},
      {"chatglm3-6b", standard, attention(28, 2, 128)},
      {"deepseek-v2-lite", latent, compressed(27, 512, 64)},
      {"deepseek-v3", latent, compressed(61, 512, 64)},
      {"distilgpt2", standard, attention(6, 12, 64)},
      {"e5-mistral-7b", sliding_window, attention(32, 8, 128, 4096)},
      {"falcon-40b", standard, attention(60, 8, 64)},
      {"gemma-2-2b", sliding_window, attention(13, 4, 256) + attention(13, 4, 256, 4096)},
      {"gemma-2-9b", sliding_window, attention(21, 8, 256) + attention(21, 8, 256, 4096)},
      {"gemma-3-1b", sliding_window, attention(4, 1, 256) + attention(22, 1, 256, 512)},
      {"gemma-3-27b", sliding_window, attention(10, 16, 128) + attention(52, 16, 128, 1024)},
      {"gemma-3-4b", sliding_window, attention(5, 4, 256) + attention(29, 4, 256, 1024)},
      {"gemma-4-26b-a4b", sliding_window, attention(5, 2, 512) + attention(25, 8, 256, 1024)},
      {"gemma-4-e2b", sliding_window, attention(3, 1, 512) + attention(12, 1, 256, 512)},
      {"glm-4-9b-chat", standard, attention(40, 2, 128)},
      {"gpt-j-6b", standard, attention(28, 16, 256)},
      {"gpt-oss-120b", sliding_window, attention(18, 8, 64) + attention(18, 8, 64, 128)},
      {"gpt-oss-20b", sliding_window, attention(12, 8, 64) + attention(12, 8, 64, 128)},
      {"gpt2", standard, attention(12, 12, 64)},
      {"gpt2-large", standard, attention(36, 20, 64)},
      {"gpt2-medium", standard, attention(24, 16, 64)},
      {"gpt2-xl", standard, attention(48, 25, 64)},
      {"kimi-k2-instruct", latent, compressed(61, 512, 64)},
      {"ling-lite", standard, attention(28, 4, 128)},
      {"llama-2-7b", standard, attention(32, 32, 128)},
      {"llama-3-8b", standard, attention(32, 8, 128)},
      {"llama-3.1-8b-instruct", standard, attention(32, 8, 128)},
      {"llama-3.2-1b", standard, attention(16, 8, 64)},
      {"llama-3.2-3b", standard, attention(28, 8, 128)},
      {"llama-4-scout", sliding_window, attention(12, 8, 128) + attention(36, 8, 128, 8192)},
      {"minicpm3-4b", latent, compressed(62, 256, 32)},
      {"mistral-7b-instruct-v0.2", standard, attention(32, 8, 128)},
      {"mistral-7b-v0.1", sliding_window, attention(32, 8, 128, 4096)},
      {"mistral-nemo-instruct-2407", standard, attention(40, 8, 128)},
      {"mixtral-8x7b", standard, attention(32, 8, 128)},
      {"mpt-7b", standard, attention(32, 32, 128)},
      {"nemotron-3-nano-30b-a3b", hybrid, attention(6, 2, 128)},
      {"nemotron-h-56b", hybrid, attention(10, 8, 128)},
      {"phi-3-mini-4k-instruct", sliding_window, attention(32, 32, 96, 2047)},
      {"phi-4-mini-instruct", sliding_window, attention(32, 8, 128)},
      {"qwen-7b-chat", standard, attention(32, 32, 128)},
      {"qwen2.5-0.5b", standard, attention(24, 2, 64)},
      {"qwen2.5-1.5b", standard, attention(28, 2, 128)},
      {"qwen2.5-7b-instruct", standard, attention(28, 4, 128)},
      {"qwen3-0.6b", standard, attention(28, 8, 128)},
      {"qwen3-1.7b", standard, attention(28, 8, 128)},
      {"qwen3-30b-a3b", standard, attention(48, 4, 128)},
      {"qwen3.5-27b", hybrid, attention(16, 4, 256)},
      {"smollm-1.7b", standard, attention(24, 32, 64)},
      {"t5-small", encoder_decoder, attention(6, 8, 64)},
      {"tinyllama-1.1b-chat", standard, attention(22, 4, 64)},
      {"whisper-base", encoder_decoder, attention(6, 8, 64)},
      {"whisper-base.en", encoder_decoder, attention(6, 8, 64)},
      {"whisper-large-v3", encoder_decoder, attention(32, 20, 64)},
      {"whisper-large-v3-turbo", encoder_decoder, attention(4, 20, 64)},
      {"whisper-small", encoder_decoder, attention(12, 12, 64)},
      {"whisper-tiny", encoder_decoder, attention(4, 6, 64)},
      {"wizardcoder-15b", standard, attention(40, 1, 128)},
  };
}

// As scripts/make_config_fixtures.py recorded them.
TEST(SavedConfigs, EachHasTheCacheThatTransformersFills) {
  const auto cases = nlohmann::json::parse(read_file(testing::fixture("configs.json")));
  ASSERT_FALSE(cases.empty());
  for (const auto& saved : cases) {
    const Estimate found = estimate_memory(inline_config(saved["config"].dump()), {}, {.context = saved["tokens"]});
    EXPECT_EQ(found.kv.value, saved["kv_bytes"].get<Bytes>()) << saved["name"] << ": " << found.kv.basis;
    EXPECT_TRUE(found.activation.value) << saved["name"] << ": " << found.activation.basis;
  }
}

class PublishedConfigs : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::is_directory(folder_)) GTEST_SKIP() << folder_ << " is absent";
  }

  Estimate estimate(const std::string& name, std::uint64_t context) const {
    return estimate_memory(Config::read(folder_ / (name + ".json")), {}, {.context = context});
  }

  std::filesystem::path folder_ = testing::shared_file("corpus/configs");
};

TEST_F(PublishedConfigs, EachHasItsKindAndSize) {
  for (const auto& [name, kind, kv_bytes] : published_configs()) {
    const Estimate found = estimate(name, kTokens);
    EXPECT_EQ(found.kv.value, kv_bytes) << name << ": " << found.kv.basis;
    EXPECT_TRUE(found.geometry.value && found.geometry.value->kind == kind) << name;
    EXPECT_TRUE(found.activation.value) << name << ": " << found.activation.basis;
  }
}

TEST_F(PublishedConfigs, WindowsAndCrossAttentionToTheByte) {
  EXPECT_EQ(estimate("mistral-7b-v0.1", 8192).kv.value, 536'870'912);
  EXPECT_EQ(estimate("gemma-2-2b", 8192).kv.value, 654'311'424);
  EXPECT_EQ(estimate("whisper-base", 8192).cross_kv.value, 18'432'000);
  EXPECT_EQ(estimate("t5-small", 8192).cross_kv.value, std::nullopt);
}

}  // namespace
}  // namespace quire::execution
