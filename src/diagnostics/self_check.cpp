#include "diagnostics/self_check.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "models/blueprint.h"

namespace quire::diagnostics {
namespace {

constexpr int kCheckedHeadSize = 64;
constexpr int kCheckedHeads = 6;

bool chain_equals_parts(accel::Backend& backend, const accel::LinearSpec& spec, accel::Buffer& input) {
  const auto chain = backend.pack(spec);
  const auto together = backend.allocate(input.rows(), spec.outputs());
  int column = 0;
  for (const accel::Projection& part : spec.parts) {
    const auto alone = backend.pack({spec.norm, {part}});
    const auto apart = backend.allocate(input.rows(), part.weight.rows);
    for (const int rows : {1, input.rows()}) {
      backend.linear(*chain, {&input, 0, rows}, {together.get(), 0, rows});
      backend.linear(*alone, {&input, 0, rows}, {apart.get(), 0, rows});
      const accel::HostRows chained = backend.read({together.get(), 0, rows});
      const accel::HostRows separate = backend.read({apart.get(), 0, rows});
      for (int row = 0; row < rows; ++row) {
        if (std::memcmp(chained[row] + column, separate[row], part.weight.rows * sizeof(float)) != 0) return false;
      }
    }
    column += part.weight.rows;
  }
  return true;
}

// The last token's output in one head. Each row of `qkv` holds the heads of Q, then of K, then of V.
std::vector<double> attend_in_double(accel::HostRows qkv, const AttentionCheck& shape, int head) {
  const float* query = qkv[shape.keys - 1] + head * kCheckedHeadSize;
  const int key_column = (shape.query_heads + head * shape.kv_heads / shape.query_heads) * kCheckedHeadSize;
  const int value_column = key_column + shape.kv_heads * kCheckedHeadSize;
  std::vector<double> output(kCheckedHeadSize);
  double total = 0;
  for (int token = 0; token < shape.keys; ++token) {
    double score = 0;
    for (int at = 0; at < kCheckedHeadSize; ++at) score += static_cast<double>(query[at]) * qkv[token][key_column + at];
    const double weight = std::exp(score / std::sqrt(kCheckedHeadSize));
    total += weight;
    for (int at = 0; at < kCheckedHeadSize; ++at) output[at] += weight * qkv[token][value_column + at];
  }
  for (double& value : output) value /= total;
  return output;
}

double attention_error(accel::Backend& backend, const AttentionCheck& shape, std::mt19937& random) {
  const std::unique_ptr<accel::KvStore> store = backend.make_kv_store(
      {.layers = 1, .kv_heads = shape.kv_heads, .head_size = kCheckedHeadSize, .mode = execution::KvMode::fp32});
  const std::vector<accel::BlockId> blocks =
      accel::allocate_blocks(*store, 0, divide_up(shape.keys, execution::kBlockTokens));

  const auto qkv = backend.allocate(shape.keys, (shape.query_heads + 2 * shape.kv_heads) * kCheckedHeadSize);
  const auto output = backend.allocate(shape.keys, shape.query_heads * kCheckedHeadSize);
  const accel::Rows all{qkv.get(), 0, shape.keys};
  const accel::HostRows inputs = backend.overwrite(all);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (int row = 0; row < shape.keys; ++row)
    std::generate_n(inputs[row], qkv->columns(), [&] { return uniform(random); });
  std::vector<double> expected;
  for (int head = 0; head < shape.query_heads; ++head) {
    std::ranges::copy(attend_in_double(inputs, shape, head), std::back_inserter(expected));
  }

  const accel::SequenceRows run{.count = shape.keys, .num_outputs = 1, .block_table = blocks};
  const accel::AttentionSpec spec{.cache = {.store = store.get(), .layer = 0},
                                  .query_heads = shape.query_heads,
                                  .scale = 1 / std::sqrt(static_cast<float>(kCheckedHeadSize))};
  backend.self_attention(spec, {&run, 1}, all, {output.get(), 0, shape.keys});
  const float* actual = backend.read({output.get(), shape.keys - 1, 1})[0];
  double largest = 0;
  for (std::size_t at = 0; at < expected.size(); ++at) {
    largest = std::isnan(actual[at]) ? INFINITY : std::max(largest, std::abs(actual[at] - expected[at]));
  }
  return largest;
}

}  // namespace

std::vector<bool> check_chained_qkv(accel::Backend& backend, const runtime::ModelSource& source,
                                    std::span<const float> inputs) {
  models::Checkpoint checkpoint(source.path().string(), source.tensors(backend.math()), backend);
  const models::Blueprint blueprint = models::read_blueprint(source.config(), checkpoint);
  const models::LanguageModelSpec& model = std::get<models::WhisperSpec>(blueprint).language_model;
  const models::Decoder& decoder = model.decoder;
  constexpr int kRows = 40;
  const std::size_t width = decoder.shape.width;
  const auto input = backend.allocate(kRows, decoder.shape.width);
  const accel::HostRows rows = backend.overwrite({input.get(), 0, kRows});
  for (int row = 0; row < kRows; ++row) std::ranges::copy(inputs.subspan(row * width, width), rows[row]);
  std::vector<bool> equal;
  equal.reserve(decoder.layers.size());
  for (const models::DecoderLayer& layer : decoder.layers) {
    const models::LinearId qkv = std::get<models::SelfAttention>(layer.mixer).qkv_proj;
    equal.push_back(chain_equals_parts(backend, model.linears.specs[qkv], *input));
  }
  return equal;
}

std::vector<AttentionCheck> check_cached_attention(accel::Backend& backend) {
  std::mt19937 random(1);
  std::vector<AttentionCheck> checks;
  for (const int kv_heads : {kCheckedHeads, 2, 1}) {
    for (const int keys : {1, 8, 52, 1500}) {
      AttentionCheck& check = checks.emplace_back(AttentionCheck{keys, kCheckedHeads, kv_heads, 0});
      check.largest_error = attention_error(backend, check, random);
    }
  }
  return checks;
}

}  // namespace quire::diagnostics
