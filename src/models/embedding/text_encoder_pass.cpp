#include "models/embedding/text_encoder_pass.h"

#include <algorithm>
#include <functional>

#include "models/embedding/pooling.h"
#include "models/layers/host_rows.h"

namespace quire::models {
namespace {

// A tile has no fewer rows for each thread, unless the pack has.
constexpr int kLeastTileRowsPerThread = 96;
static_assert(TextEncoderPass::kPackInputs <= kLeastTileRowsPerThread);
constexpr int kMostTileRows = TextEncoderPass::kPackTokens;
// The rows that one thread takes through the rest of a layer, while their activations stay in its own cache.
constexpr int kBandRows = 48;
static_assert(kMostTileRows % kBandRows == 0);

// The pass cannot pause within a tile, so a wide model or a long input has small ones.
int tiles_for(const TransformerShape& shape, int tokens, int threads) {
  constexpr double kTileCostPerThread = 2e8;
  const double row_cost = static_cast<double>(shape.width) * (shape.width + tokens);
  const double rows = threads * std::max<double>(kLeastTileRowsPerThread, kTileCostPerThread / row_cost);
  return divide_up(tokens, static_cast<int>(std::min<double>(kMostTileRows, rows)));
}

}  // namespace

int TextEncoderPass::parts_for(const TransformerShape& shape, int tokens, int threads) {
  return 2 + 2 * shape.layers * tiles_for(shape, tokens, threads);
}

TextEncoderPass::TextEncoderPass(accel::Allocator& allocator, const TextEncoder& encoder)
    : encoder_(encoder),
      hidden_(allocator.allocate(std::max(kPackTokens, encoder.context), encoder.shape.width)),
      qkv_(allocator.allocate(std::max(kPackTokens, encoder.context), 3 * encoder.shape.width)),
      attended_(allocator.allocate(kMostTileRows, encoder.shape.width)),
      ffn_(allocator.allocate(kMostTileRows, encoder.shape.ffn_width)) {
  vectors_.push_back(allocator.allocate(kPackInputs, encoder.pooled_width()));
  for (const TextEncoder::HeadLayer& layer : encoder.head)
    vectors_.push_back(allocator.allocate(kPackInputs, layer.outputs));
}

void TextEncoderPass::start(std::span<const EncoderInput> inputs, int threads, bool every_row) {
  inputs_ = inputs;
  starts_.assign(1, 0);
  ids_.clear();
  for (const EncoderInput& input : inputs) {
    int next_position = encoder_.padding ? *encoder_.padding + 1 : 0;
    for (std::size_t index = 0; index < input.tokens.size(); ++index) {
      const Token token = input.tokens[index];
      const bool is_padding = token == encoder_.padding;
      ids_.push_back({.token = token,
                      .position = is_padding ? token : next_position,
                      .type = input.types.empty() ? 0 : input.types[index]});
      if (!is_padding) ++next_position;
    }
    starts_.push_back(static_cast<int>(ids_.size()));
  }
  tiles_ = tiles_for(encoder_.shape, rows(), threads);
  parts_ = parts_for(encoder_.shape, rows(), threads);
  finishes_one_row_each_ = !every_row && encoder_.poolings == std::vector{Pooling::cls};
}

// Attention needs the keys of a whole input. So a layer first projects every tile, and then finishes each.
void TextEncoderPass::run_part(accel::Backend& backend, const LinearCalls& linears, int part) {
  if (part == 0) return embed(backend);
  if (part == parts_ - 1) {
    pool(backend);
    return run_head(backend, linears.apply);
  }
  const int half_layer = (part - 1) / tiles_;
  const int tile = (part - 1) % tiles_;
  const TextEncoder::Layer& layer = encoder_.layers[half_layer / 2];
  if (half_layer % 2 == 0) {
    linears.apply(layer.qkv_proj, tile_of(hidden_, tile), tile_of(qkv_, tile));
  } else if (!finishes_one_row_each_ || &layer != &encoder_.layers.back()) {
    finish_layer(backend, linears, layer, select_tile(tile));
  } else if (tile == 0) {
    finish_layer(backend, linears, layer, select_first_pooled_rows(backend));
  }
}

accel::Rows TextEncoderPass::tile_of(const std::unique_ptr<accel::Buffer>& buffer, int tile) const {
  const auto start_of = [this](std::int64_t index) { return static_cast<int>(index * rows() / tiles_); };
  return {.buffer = buffer.get(), .first = start_of(tile), .count = start_of(tile + 1) - start_of(tile)};
}

void TextEncoderPass::embed(accel::Backend& backend) {
  constexpr int kRowsPerTask = 32;
  const accel::HostRows hidden = backend.overwrite(first_rows(hidden_, rows()));
  backend.threads().run(divide_up(rows(), kRowsPerTask), [&](int task, int /*thread*/) {
    const int first = task * kRowsPerTask;
    embed_rows(backend.math(), first, std::min(kRowsPerTask, rows() - first), hidden);
  });
}

// Both tables stay in their file, so consecutive positions are read at once.
void TextEncoderPass::embed_rows(const accel::VectorMath& math, int first, int count, accel::HostRows hidden) const {
  const std::size_t width = encoder_.shape.width;
  const std::span<const RowIds> ids = std::span(ids_).subspan(first, count);
  std::vector<float> positions(count * width);
  for (int start = 0, end = 0; start < count; start = end) {
    while (end < count && ids[end].position == ids[start].position + end - start) ++end;
    encoder_.embed_positions.read(ids[start].position, end - start, &positions[start * width]);
  }
  for (int index = 0; index < count; ++index) {
    float* state = hidden[first + index];
    encoder_.embed_tokens.read(ids[index].token, 1, state);
    math.add({state, width}, &encoder_.embed_types[ids[index].type * width], 0);
    math.add({state, width}, &positions[index * width], 0);
    math.normalize(encoder_.embedding_norm, state, state);
  }
}

accel::Rows TextEncoderPass::select_tile(int tile) {
  const accel::Rows hidden = tile_of(hidden_, tile);
  selected_.clear();
  for (int input = 0; input < input_count(); ++input) {
    const int first = std::max(starts_[input], hidden.first);
    const int end = std::min(starts_[input + 1], hidden.first + hidden.count);
    if (first >= end) continue;
    selected_.push_back({.first_row = starts_[input],
                         .rows = starts_[input + 1] - starts_[input],
                         .first_query = first,
                         .queries = end - first,
                         .first_output = first - hidden.first});
  }
  return hidden;
}

accel::Rows TextEncoderPass::select_first_pooled_rows(accel::Backend& backend) {
  const accel::HostRows hidden = backend.write(first_rows(hidden_, rows()));
  selected_.clear();
  for (int input = 0; input < input_count(); ++input) {
    const int row = starts_[input] + inputs_[input].first_pooled;
    if (row != input) std::copy_n(hidden[row], encoder_.shape.width, hidden[input]);
    selected_.push_back({.first_row = starts_[input],
                         .rows = starts_[input + 1] - starts_[input],
                         .first_query = row,
                         .queries = 1,
                         .first_output = input});
  }
  return first_rows(hidden_, input_count());
}

void TextEncoderPass::finish_layer(accel::Backend& backend, const LinearCalls& linears, const TextEncoder::Layer& layer,
                                   accel::Rows hidden) {
  const accel::Rows attended = first_rows(attended_, hidden.count);
  const accel::Rows ffn = first_rows(ffn_, hidden.count);
  backend.packed_attention(encoder_.shape.query_heads, selected_, first_rows(qkv_, rows()), attended);
  const bool fills_threads = hidden.count >= kBandRows * backend.threads().size();
  if (fills_threads && linears.packed != nullptr && backend.computes_on_threads())
    return finish_in_bands(backend, *linears.packed, layer, hidden);
  linears.apply(layer.o_proj, attended, hidden);
  normalize_in_place(backend, layer.attention_norm, hidden);
  linears.apply(layer.mlp.ffn_up, hidden, ffn);
  linears.apply(layer.mlp.ffn_down, ffn, hidden);
  normalize_in_place(backend, layer.mlp_norm, hidden);
}

// There are no more threads than bands, so each thread has a band's rows of `ffn_` to itself.
void TextEncoderPass::finish_in_bands(accel::Backend& backend, const PackedLinears& linears,
                                      const TextEncoder::Layer& layer, accel::Rows hidden) {
  backend.threads().run(divide_up(hidden.count, kBandRows), [&](int band, int thread) {
    const int first = band * kBandRows;
    const int count = std::min(kBandRows, hidden.count - first);
    const accel::Rows attended{.buffer = attended_.get(), .first = first, .count = count};
    const accel::Rows stream{.buffer = hidden.buffer, .first = hidden.first + first, .count = count};
    const accel::Rows ffn{.buffer = ffn_.get(), .first = thread * kBandRows, .count = count};
    const auto normalize = [&](const accel::Norm& norm) {
      const accel::HostRows states = backend.write(stream);
      for (int row = 0; row < count; ++row) backend.math().normalize(norm, states[row], states[row]);
    };
    backend.linear_on_thread(linears[layer.o_proj], attended, stream, thread);
    normalize(layer.attention_norm);
    backend.linear_on_thread(linears[layer.mlp.ffn_up], stream, ffn, thread);
    backend.linear_on_thread(linears[layer.mlp.ffn_down], ffn, stream, thread);
    normalize(layer.mlp_norm);
  });
}

void TextEncoderPass::pool(accel::Backend& backend) {
  const std::size_t width = encoder_.shape.width;
  const accel::HostRows hidden = backend.read(first_rows(hidden_, rows()));
  const accel::HostRows pooled = backend.overwrite(first_rows(vectors_.front(), input_count()));
  for_each_row(backend, input_count(), [&](int input) {
    if (finishes_one_row_each_) {
      std::copy_n(hidden[input], width, pooled[input]);
      return;
    }
    const accel::HostRows states{.data = hidden[starts_[input]], .stride = hidden.stride};
    for (std::size_t mode = 0; mode < encoder_.poolings.size(); ++mode) {
      pool_states(encoder_.poolings[mode], backend.math(), states, inputs_[input].first_pooled,
                  starts_[input + 1] - starts_[input], {pooled[input] + mode * width, width});
    }
  });
}

void TextEncoderPass::run_head(accel::Backend& backend, const ApplyLinear& linear) {
  for (std::size_t index = 0; index < encoder_.head.size(); ++index) {
    const TextEncoder::HeadLayer& layer = encoder_.head[index];
    const accel::Rows output = first_rows(vectors_[index + 1], input_count());
    linear(layer.linear, first_rows(vectors_[index], input_count()), output);
    if (!layer.with_tanh) continue;
    const accel::HostRows vectors = backend.write(output);
    for (int input = 0; input < input_count(); ++input)
      backend.math().soft_cap({vectors[input], static_cast<std::size_t>(layer.outputs)}, 1);
  }
}

accel::HostRows TextEncoderPass::outputs(accel::Backend& backend) const {
  return backend.read(first_rows(vectors_.back(), input_count()));
}

PackedLinears calibrate_and_pack(accel::Backend& backend, const TextEncoder& encoder, LinearSpecs linears,
                                 Tokens passage, PackedCache& cache) {
  LinearPacker packer(backend, std::move(linears), cache);
  std::erase_if(passage, [&](Token token) { return token >= encoder.embed_tokens.rows; });
  if (!is_integer(backend.precision()) || cache.restores() || passage.empty()) return std::move(packer).finish();
  // One tile, since a layer is fitted to the first rows that it gets. The last token is the special one, and stays.
  const int most = std::min(kLeastTileRowsPerThread, encoder.context);
  if (std::ssize(passage) > most) passage.erase(passage.begin() + most - 1, passage.end() - 1);
  const EncoderInput input{.tokens = std::move(passage)};
  const ApplyLinear linear = std::bind_front(&LinearPacker::calibrate_and_apply, &packer, std::ref(backend));
  TextEncoderPass pass(backend, encoder);
  pass.start({&input, 1}, /*threads=*/1, /*every_row=*/true);
  for (int part = 0; part < pass.parts(); ++part) pass.run_part(backend, {.apply = linear}, part);
  return std::move(packer).finish();
}

}  // namespace quire::models
