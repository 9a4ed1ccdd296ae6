#include "cases.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "accel/thread_pool.h"
#include "accel/vector_math.h"

namespace quire::benches {
namespace {

using accel::Activation;
using accel::Backend;
using accel::LinearSpec;
using accel::Norm;
using execution::kBlockTokens;
using execution::KvLayout;
using execution::KvMode;
using SharedBuffer = std::shared_ptr<accel::Buffer>;

// About a small text model, and several times a last-level cache.
constexpr Bytes kUncachedBytes = 192 * kMiB;
// The weights of whisper-base's encoder, which a large cache does hold.
constexpr Bytes kEncoderBytes = 18 * kMiB;
constexpr int kHeadSize = 64;
constexpr int kAudioFrames = 1500;

// Evenly spread over (-1, 1), and fixed by `seed`.
void fill_with_noise(float* values, int count, std::uint32_t seed) {
  for (int at = 0; at < count; ++at) {
    const std::uint32_t mixed = (seed * 7919 + at) * 2654435761U;
    values[at] = static_cast<float>(static_cast<std::int32_t>(mixed * (mixed >> 15 | 1))) * 0x1p-31F;
  }
}

SharedBuffer noise_rows(Backend& backend, int rows, int columns) {
  SharedBuffer buffer = backend.allocate(rows, columns);
  const accel::HostRows host = backend.write({buffer.get(), 0, rows});
  for (int row = 0; row < rows; ++row) fill_with_noise(host[row], columns, row);
  return buffer;
}

accel::Rows all_rows(const SharedBuffer& buffer) { return {buffer.get(), 0, buffer->rows()}; }

accel::Projection noise_projection(int inputs, int outputs) {
  return {{outputs, inputs, [=](int first, int count, float* out) { fill_with_noise(out, count * inputs, first); }}};
}

LinearSpec normed(Norm::Kind kind, int inputs, int outputs, Activation activation, bool gated = false) {
  return {.norm = Norm{kind, std::vector<float>(inputs, 0.05F)},
          .parts = std::vector(gated ? 2 : 1, noise_projection(inputs, outputs)),
          .activation = activation,
          .gated = gated};
}

LinearSpec residual(int inputs, int outputs) {
  return {.parts = {noise_projection(inputs, outputs)}, .residual = true};
}

void find_maxima(Backend& backend, const SharedBuffer& scores, const SharedBuffer& maxima) {
  const accel::HostRows from = backend.read(all_rows(scores));
  const accel::HostRows to = backend.write(all_rows(maxima));
  const std::size_t words = scores->columns();
  backend.threads().run(scores->rows(), [&](int row, int) { backend.math().run_maxima({from[row], words}, to[row]); });
}

Family linear_family(const std::string& name, const LinearSpec& spec, std::vector<int> rows,
                     Bytes total_bytes = kUncachedBytes, bool scans_output = false) {
  const auto set_up = [=](Backend& backend) {
    const double weights = 1.0 * spec.inputs() * spec.outputs() * (spec.gated ? 2 : 1);
    std::vector<std::shared_ptr<accel::Linear>> copies(static_cast<std::size_t>(std::ceil(total_bytes / weights)));
    for (auto& copy : copies) copy = backend.pack(spec);
    return [=, &backend](int count) {
      const SharedBuffer input = noise_rows(backend, count, spec.inputs());
      const SharedBuffer output = backend.allocate(count, spec.outputs());
      const SharedBuffer maxima = backend.allocate(count, divide_up(spec.outputs(), accel::VectorMath::kMaximumRun));
      const auto run = [=, &backend](std::int64_t call) {
        const accel::Linear* next = copies[(call + 1) % copies.size()].get();
        backend.linear(*copies[call % copies.size()], all_rows(input), all_rows(output), next);
        if (scans_output) find_maxima(backend, output, maxima);
      };
      return Operation{.run = run, .int8_products = count * weights, .bytes_read = weights};
    };
  };
  return {name, std::move(rows), set_up};
}

// The coarse scores of a whole vocabulary, then the maxima that lead to the best few.
Family vocabulary_family(const std::string& name, int width, int words) {
  return linear_family(name, {.parts = {noise_projection(width, words)}}, {1, 4, 16}, kUncachedBytes, true);
}

Family encoder_attention_family(const std::string& name, int heads) {
  const auto set_up = [=](Backend& backend) {
    return [=, &backend](int frames) {
      const int width = heads * kHeadSize;
      const std::shared_ptr attention = backend.make_encoder_attention(frames, heads, kHeadSize);
      const SharedBuffer qkv = noise_rows(backend, frames, 3 * width);
      const SharedBuffer output = backend.allocate(frames, width);
      const auto run = [=](std::int64_t) {
        attention->set_keys(all_rows(qkv));
        attention->attend(all_rows(qkv), all_rows(output));
      };
      return Operation{.run = run, .int8_products = 2.0 * frames * frames * width};
    };
  };
  return {name, {kAudioFrames}, set_up};
}

struct CacheShape {
  int layers;
  int query_heads;
  int kv_heads;
  int keys;
};

// Sequences with `keys` tokens in every layer, at least `fewest` and enough of them to overflow the caches.
class FilledCache {
 public:
  FilledCache(Backend& backend, const KvLayout& layout, int keys, int fewest)
      : blocks_each_(divide_up(keys, kBlockTokens)),
        sequences_(std::max<Bytes>(fewest, divide_up(kUncachedBytes, blocks_each_ * layout.block_bytes()))),
        store_(backend.make_kv_store(layout)),
        blocks_(accel::allocate_blocks(*store_, 0, sequences_ * blocks_each_)) {
    const SharedBuffer kv = noise_rows(backend, kBlockTokens, 2 * layout.kv_heads * layout.head_size);
    for (int index = 0; index < layout.layers; ++index) backend.store_cross(layer(index), blocks_, 0, all_rows(kv));
    for (const accel::BlockId block : std::span(blocks_).subspan(1)) store_->copy(blocks_[0], block);
  }

  accel::CacheLayer layer(int index) const { return {.store = store_.get(), .layer = index}; }
  accel::BlockTable blocks_of(std::int64_t sequence) const {
    return std::span(blocks_).subspan(sequence % sequences_ * blocks_each_, blocks_each_);
  }

 private:
  int blocks_each_;
  int sequences_;
  std::unique_ptr<accel::KvStore> store_;
  std::vector<accel::BlockId> blocks_;
};

enum class Pass { decode, prompt, cross };

// A row is the last token of its own sequence, except in a prompt, whose rows are the last tokens of one.
Family attention_family(const std::string& name, Pass pass, CacheShape shape, KvMode mode, std::vector<int> rows) {
  const int most_runs = pass == Pass::prompt ? 1 : rows.back();
  const auto set_up = [=](Backend& backend) {
    const KvLayout layout{shape.layers, shape.kv_heads, kHeadSize, mode};
    const auto cache = std::make_shared<FilledCache>(backend, layout, shape.keys, most_runs);
    return [=, &backend](int count) {
      const int runs = pass == Pass::prompt ? 1 : count;
      const int each = count / runs;
      const SharedBuffer qkv = noise_rows(backend, count, (shape.query_heads + 2 * shape.kv_heads) * kHeadSize);
      const SharedBuffer output = backend.allocate(count, shape.query_heads * kHeadSize);
      const auto run = [=, &backend, tables = std::vector<accel::SequenceRows>(runs)](std::int64_t call) mutable {
        for (int at = 0; at < runs; ++at) {
          tables[at] = {at, each, shape.keys - each, each, cache->blocks_of(call / shape.layers * runs + at)};
        }
        const accel::AttentionSpec spec{cache->layer(static_cast<int>(call % shape.layers)), shape.query_heads, 0.125F};
        if (pass == Pass::cross) {
          backend.cross_attention(spec, tables, shape.keys, all_rows(qkv), all_rows(output));
        } else {
          backend.self_attention(spec, tables, all_rows(qkv), all_rows(output));
        }
      };
      const double mean_keys = shape.keys - (each - 1) / 2.0;
      return Operation{.run = run,
                       .fp32_products = 2 * mean_keys * count * shape.query_heads * kHeadSize,
                       .bytes_read = 1.0 * runs * shape.kv_heads * layout.head_bytes() * shape.keys / kBlockTokens};
    };
  };
  return {name + "/" + std::string(name_of(mode)), std::move(rows), set_up};
}

}  // namespace

std::vector<Family> kernel_families() {
  const std::vector<int> text_rows{1, 2, 3, 4, 8, 16, 64, 512};
  std::vector<Family> families{
      linear_family("linear/gpt2_up", normed(Norm::Kind::layer, 768, 3072, Activation::gelu_tanh), text_rows),
      linear_family("linear/gpt2_down", residual(3072, 768), text_rows),
      linear_family("linear/smollm2_gated", normed(Norm::Kind::rms, 576, 1536, Activation::silu, true), text_rows),
      linear_family("linear/smollm2_out", residual(576, 576), text_rows),
      linear_family("linear/whisper_up", normed(Norm::Kind::layer, 512, 2048, Activation::gelu), {kAudioFrames},
                    kEncoderBytes),
      linear_family("linear/whisper_out", residual(512, 512), {kAudioFrames}, kEncoderBytes),
      vocabulary_family("vocabulary/gpt2", 768, 50257),
      vocabulary_family("vocabulary/whisper_tiny", 384, 51865),
      encoder_attention_family("encoder_attention/whisper_base", 8),
      attention_family("prompt_attention/smollm2", Pass::prompt, {30, 9, 3, 512}, KvMode::fp16, {512}),
      attention_family("decode_attention/bigcode_2048", Pass::decode, {20, 12, 1, 2048}, KvMode::fp16, {1, 16}),
  };
  for (const KvMode mode : {KvMode::fp32, KvMode::fp16, KvMode::int8, KvMode::turbo4}) {
    families.push_back(attention_family("decode_attention/gpt2_192", Pass::decode, {12, 12, 12, 192}, mode, {1, 16}));
    families.push_back(attention_family("decode_attention/smollm2_2048", Pass::decode, {30, 9, 3, 2048}, mode, {1}));
  }
  for (const KvMode mode : {KvMode::fp16, KvMode::int8}) {
    families.push_back(
        attention_family("cross_attention/whisper_base", Pass::cross, {6, 8, 8, kAudioFrames}, mode, {1, 8}));
  }
  return families;
}

}  // namespace quire::benches
