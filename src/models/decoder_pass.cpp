#include "models/decoder_pass.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "accel/each_row.h"
#include "accel/vector_math.h"

namespace quire::models {
namespace {

using Join = accel::RowMap::Join;

// The columns that a decoder's layers need of the scratch. 0: no layer needs that buffer.
struct ScratchWidths {
  explicit ScratchWidths(const Decoder& decoder) : decoder(decoder) {
    for (const DecoderLayer& layer : decoder.layers) {
      std::visit([this](const auto& mixer) { fit(mixer); }, layer.mixer);
      if (layer.post_mixer_norm || std::holds_alternative<MixtureOfExperts>(layer.feed_forward))
        branch = decoder.shape.width;
    }
  }

  void fit(const SelfAttention& attention) {
    const execution::KvLayout heads = decoder.kv_layout(execution::KvMode::fp32, attention.windowed);
    const int queries = decoder.shape.query_heads * heads.head_size;
    fit((attention.gated ? 2 : 1) * queries + 2 * heads.kv_heads * heads.head_size, queries);
  }
  void fit(const DeltaNet& net) {
    fit(net.projected_width(), net.mixed_width());
    rates = std::max(rates, 2 * net.value_heads);
  }
  void fit(const ShortConv& conv) { fit(conv.projected_width(), conv.mixed_width()); }
  void fit(int projected_width, int mixed_width) {
    projected = std::max(projected, projected_width);
    mixed = std::max(mixed, mixed_width);
  }

  const Decoder& decoder;
  int projected = 0;
  int mixed = 0;
  int rates = 0;
  int branch = 0;
};

// Each expert gets few of a step's rows, so longer steps make better use of its weights.
constexpr int kStepFactorWithExperts = 2;

const accel::Norm* or_null(const std::optional<accel::Norm>& norm) { return norm ? &*norm : nullptr; }

}  // namespace

DecoderPass::DecoderPass(accel::Allocator& allocator, const Decoder& decoder)
    : decoder_(decoder),
      max_tokens_(allocator.max_step_tokens() * (decoder.experts() != nullptr ? kStepFactorWithExperts : 1)),
      last_caching_layer_(decoder.last_caching_layer()),
      constants_(allocator.keep(decoder.constants())),
      positions_(decoder, /*with_rotations=*/!allocator.keeps_whole_steps()) {
  const auto allocate = [&](int columns) { return columns > 0 ? allocator.allocate(max_tokens_, columns) : nullptr; };
  const TransformerShape& shape = decoder.shape;
  const ScratchWidths widths(decoder);
  const int per_layer_size = decoder.per_layer_embedding ? decoder.per_layer_embedding->size : 0;
  hidden_ = allocate(shape.width);
  projected_ = allocate(widths.projected);
  mixed_ = allocate(widths.mixed);
  ffn_ = allocate(std::max(shape.ffn_width, shape.layers * per_layer_size));
  rates_ = allocate(widths.rates);
  branch_ = allocate(widths.branch);
  per_layer_ = allocate(shape.layers * per_layer_size);
  if (const MixtureOfExperts* mixture = decoder.experts())
    experts_ = std::make_unique<ExpertsPass>(allocator, *mixture, shape.width, max_tokens_);
  if (decoder.embed_positions && allocator.keeps_whole_steps())
    position_table_ = allocator.pack({.parts = {{.weight = *decoder.embed_positions}}, .keeps_floats = true});
}

accel::Rows DecoderPass::run(accel::Backend& backend, const LinearCalls& linears, const DecoderBatch& batch) {
  const Context context{.backend = backend, .linears = linears, .batch = batch};
  lay_out_rows(batch);
  embed(context);
  compute_positions(batch.inputs);
  for (std::size_t index = 0; index < decoder_.layers.size(); ++index) {
    const DecoderLayer& layer = decoder_.layers[index];
    if (index == last_caching_layer_) mark_output_rows(batch.inputs);
    const LinearId out_proj = std::visit([&](const auto& mixer) { return forward(context, mixer); }, layer.mixer);
    if (index == last_caching_layer_) {
      drop_unwanted_rows(backend, {hidden_.get(), mixed_.get(), per_layer_.get()});
      // The middle chunks of a long prompt want no output at all.
      if (rows_ == 0) break;
      if (index + 1 < decoder_.layers.size()) compute_positions(batch.inputs);
    }
    finish_part(context, out_proj, rows_of(mixed_), layer.post_mixer_norm);
    if (layer.cross_attention) forward(context, *layer.cross_attention);
    std::visit([&](const auto& part) { forward(context, part, layer.post_feed_forward_norm); }, layer.feed_forward);
    if (layer.per_layer_input) forward(context, *layer.per_layer_input, index);
    if (layer.output_scale != 1) scale_stream(backend, layer.output_scale);
  }
  return final_states(context);
}

LinearId DecoderPass::forward(const Context& context, const SelfAttention& attention) {
  const DecoderCache& cache = *context.batch.cache;
  for (std::size_t index = 0; index < runs_.size(); ++index) {
    const execution::SequenceBlocks& blocks = context.batch.inputs[index].blocks;
    runs_[index].block_table = attention.windowed ? blocks.window_table : blocks.table;
  }
  accel::AttentionSpec spec{
      .cache = {.store = attention.windowed ? cache.window.get() : cache.full.get(), .layer = attention.cache_layer},
      .query_heads = decoder_.shape.query_heads,
      .scale = attention.scale,
      .query_norm = or_null(attention.q_norm),
      .key_norm = or_null(attention.k_norm),
      .value_norm = or_null(attention.v_norm),
      .query_factors = positions_.query_factors(),
      .sinks = attention.sinks.empty() ? nullptr : attention.sinks.data(),
      .window = attention.windowed ? cache.shape.window : 0,
      .input = attention.input,
      .gated = attention.gated,
      .constants = constants_.get()};
  if (attention.rope) {
    spec.rope = &decoder_.ropes[*attention.rope];
    spec.rotations = positions_.rotations(*attention.rope);
  }
  context.linears.apply(attention.qkv_proj, rows_of(hidden_), rows_of(projected_));
  context.backend.self_attention(spec, runs_, rows_of(projected_), rows_of(mixed_));
  return attention.o_proj;
}

LinearId DecoderPass::forward(const Context& context, const DeltaNet& net) {
  accel::Backend& backend = context.backend;
  context.linears.apply(net.in_proj, rows_of(hidden_), rows_of(projected_));
  context.linears.apply(net.rates_proj, rows_of(hidden_), rows_of(rates_));
  const accel::HostRows projected = backend.read(rows_of(projected_));
  const accel::HostRows rates = backend.read(rows_of(rates_));
  net.mix(backend, recurrent_runs_, projected, rates, backend.overwrite(rows_of(mixed_)));
  return net.out_proj;
}

LinearId DecoderPass::forward(const Context& context, const ShortConv& conv) {
  context.linears.apply(conv.in_proj, rows_of(hidden_), rows_of(projected_));
  const accel::HostRows projected = context.backend.read(rows_of(projected_));
  conv.mix(context.backend, recurrent_runs_, projected, context.backend.overwrite(rows_of(mixed_)));
  return conv.out_proj;
}

void DecoderPass::forward(const Context& context, const CrossAttention& attention) {
  // The beams of one group have the same cross blocks. They become one run, which reads those keys and values once.
  cross_runs_.clear();
  for (std::size_t index = 0; index < runs_.size(); ++index) {
    const SequenceInput& input = context.batch.inputs[index];
    if (cross_runs_.empty() || cross_runs_.back().block_table.front() != input.blocks.cross_table.front()) {
      cross_runs_.push_back({.row = runs_[index].row,
                             .block_table = input.blocks.cross_table,
                             .watched = input.watched,
                             .rearranged = input.rearranged});
    }
    cross_runs_.back().count += runs_[index].count;
    cross_runs_.back().num_outputs += runs_[index].count;
  }
  const auto watch = [&](int row, int head, std::span<const float> weights) {
    const auto run =
        std::ranges::find_if(runs_, [&](const accel::SequenceRows& each) { return row < each.row + each.count; });
    const int position = run->position + row - run->row;
    context.batch.watcher.show(static_cast<int>(run - runs_.begin()), position, attention.cache_layer, head, weights);
  };
  const auto watches = [&](int head) {
    return context.batch.watcher.watches && context.batch.watcher.watches(attention.cache_layer, head);
  };
  const accel::AttentionSpec spec{.cache = {.store = context.batch.cache->full.get(), .layer = attention.cache_layer},
                                  .query_heads = decoder_.shape.query_heads,
                                  .scale = attention.scale,
                                  .watcher = std::cref(watch),
                                  .watches = std::cref(watches)};
  context.linears.apply(attention.q_proj, rows_of(hidden_), rows_of(projected_));
  context.backend.cross_attention(spec, cross_runs_, attention.keys, rows_of(projected_), rows_of(mixed_));
  context.linears.apply(attention.o_proj, rows_of(mixed_), rows_of(hidden_));
}

void DecoderPass::forward(const Context& context, const Mlp& mlp, const std::optional<accel::Norm>& post_norm) {
  context.linears.apply(mlp.ffn_up, rows_of(hidden_), rows_of(ffn_));
  finish_part(context, mlp.ffn_down, rows_of(ffn_), post_norm);
}

void DecoderPass::forward(const Context& context, const MixtureOfExperts& mixture,
                          const std::optional<accel::Norm>& post_norm) {
  experts_->run(context.backend, context.linears, mixture, rows_of(hidden_), rows_of(ffn_), rows_of(branch_));
  add_branch(context.backend, or_null(post_norm));
}

void DecoderPass::forward(const Context& context, const PerLayerInput& input, std::size_t layer) {
  const int size = per_layer_->columns() / decoder_.shape.layers;
  context.linears.apply(input.gate, rows_of(hidden_), rows_of(ffn_));
  context.backend.map_rows({.columns = size, .first_column = static_cast<int>(layer) * size, .join = Join::multiply},
                           rows_of(per_layer_), rows_of(ffn_));
  context.linears.apply(input.projection, rows_of(ffn_), rows_of(branch_));
  add_branch(context.backend, &input.post_norm);
}

void DecoderPass::finish_part(const Context& context, LinearId last, accel::Rows input,
                              const std::optional<accel::Norm>& post_norm) {
  context.linears.apply(last, input, rows_of(post_norm ? branch_ : hidden_));
  if (post_norm) add_branch(context.backend, &*post_norm);
}

void DecoderPass::add_branch(accel::Backend& backend, const accel::Norm* post_norm) {
  backend.map_rows(
      {.columns = decoder_.shape.width, .norm = post_norm, .join = Join::add, .constants = constants_.get()},
      rows_of(branch_), rows_of(hidden_));
}

void DecoderPass::scale_stream(accel::Backend& backend, float factor) {
  backend.map_rows({.columns = decoder_.shape.width, .scale = factor}, rows_of(hidden_), rows_of(hidden_));
}

void DecoderPass::lay_out_rows(const DecoderBatch& batch) {
  rows_ = 0;
  runs_.clear();
  recurrent_runs_.clear();
  for (const SequenceInput& input : batch.inputs) {
    const int count = static_cast<int>(input.tokens.size());
    runs_.push_back({.row = rows_,
                     .count = count,
                     .position = input.position,
                     .num_outputs = count,
                     .is_long = input.blocks.is_long});
    recurrent_runs_.push_back({.row = rows_,
                               .count = count,
                               .position = input.position,
                               .store = batch.cache->state.get(),
                               .state = input.blocks.state,
                               .snapshots = input.blocks.snapshots});
    rows_ += count;
  }
}

void DecoderPass::embed(const Context& context) {
  Tokens tokens;
  for (const SequenceInput& input : context.batch.inputs)
    tokens.insert(tokens.end(), input.tokens.begin(), input.tokens.end());
  if (context.batch.tied_head != nullptr) {
    context.batch.tied_head->embed(tokens, rows_of(hidden_));
  } else {
    // The table stays in its file, also for a device, where a copy would take more memory than the CPU needs.
    const accel::HostRows hidden = context.backend.overwrite(rows_of(hidden_));
    for (int row = 0; row < rows_; ++row) decoder_.embed_tokens.read(tokens[row], 1, hidden[row]);
  }
  add_positions(context.backend);
  if (decoder_.embedding_scale != 1) scale_stream(context.backend, decoder_.embedding_scale);
  if (decoder_.per_layer_embedding) embed_per_layer(context, *decoder_.per_layer_embedding, tokens);
}

void DecoderPass::add_positions(accel::Backend& backend) {
  if (!decoder_.embed_positions) return;
  if (position_table_) {
    std::vector<int> positions(rows_);
    for (const accel::SequenceRows& run : runs_)
      std::iota(&positions[run.row], &positions[run.row] + run.count, run.position);
    backend.add_weights(*position_table_, positions, rows_of(hidden_));
    return;
  }
  const std::size_t width = decoder_.shape.width;
  const accel::HostRows hidden = backend.write(rows_of(hidden_));
  for (const accel::SequenceRows& run : runs_) {
    read_positions_.resize(run.count * width);
    decoder_.embed_positions->read(run.position, run.count, read_positions_.data());
    for (int token = 0; token < run.count; ++token)
      backend.math().add({hidden[run.row + token], width}, &read_positions_[token * width], 0);
  }
}

// The table's rows pass through ffn_, which no layer has used yet.
void DecoderPass::embed_per_layer(const Context& context, const PerLayerEmbedding& embedding,
                                  std::span<const Token> tokens) {
  accel::Backend& backend = context.backend;
  const accel::HostRows stored = backend.overwrite(rows_of(ffn_));
  for_each_row(backend, rows_, [&](int row) { embedding.table.read(tokens[row], 1, stored[row]); });
  const accel::Rows inputs = rows_of(per_layer_);
  const int columns = embedding.table.columns;
  context.linears.apply(embedding.projection, rows_of(hidden_), inputs);
  backend.map_rows({.columns = columns, .norm = &embedding.norm, .constants = constants_.get()}, inputs, inputs);
  backend.map_rows({.columns = columns, .scale = std::sqrt(static_cast<float>(embedding.size)), .join = Join::add},
                   rows_of(ffn_), inputs);
  backend.map_rows({.columns = columns, .scale = 1 / std::numbers::sqrt2_v<float>}, inputs, inputs);
}

void DecoderPass::compute_positions(std::span<const SequenceInput> inputs) {
  positions_.clear();
  for (std::size_t index = 0; index < runs_.size(); ++index)
    positions_.add_rows(runs_[index].position, runs_[index].count, inputs[index].blocks.is_long);
}

// The last caching layer must take in every row, but after that nothing reads a row whose output is not wanted.
void DecoderPass::mark_output_rows(std::span<const SequenceInput> inputs) {
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index].watched) runs_[index].num_outputs = inputs[index].outputs;
  }
}

// Moves each run's wanted rows to the front of those buffers that are not null, and forgets the others.
void DecoderPass::drop_unwanted_rows(accel::Backend& backend, std::initializer_list<accel::Buffer*> buffers) {
  int kept = 0;
  for (const accel::SequenceRows& run : runs_) kept += run.num_outputs;
  // The host then gets all that it moves at once.
  const bool moves_on_host = kept > 0 && kept < rows_ && !backend.keeps_whole_steps();
  for (accel::Buffer* buffer : buffers) {
    if (moves_on_host && buffer != nullptr) backend.will_read({.buffer = buffer, .first = 0, .count = rows_});
  }
  rows_ = 0;
  for (accel::SequenceRows& run : runs_) {
    const int distance = run.row + run.count - run.num_outputs - rows_;
    // In parts that do not land on themselves.
    for (int moved = 0; distance > 0 && moved < run.num_outputs; moved += distance) {
      const int count = std::min(distance, run.num_outputs - moved);
      for (accel::Buffer* buffer : buffers) {
        if (buffer == nullptr) continue;
        backend.map_rows({.columns = buffer->columns()},
                         {.buffer = buffer, .first = rows_ + moved + distance, .count = count},
                         {.buffer = buffer, .first = rows_ + moved, .count = count});
      }
    }
    run.row = rows_;
    run.position += run.count - run.num_outputs;
    run.count = run.num_outputs;
    rows_ += run.count;
  }
}

accel::Rows DecoderPass::final_states(const Context& context) {
  // A watched run has kept all its rows so far.
  for (std::size_t index = 0; index < runs_.size(); ++index)
    runs_[index].num_outputs = context.batch.inputs[index].outputs;
  drop_unwanted_rows(context.backend, {hidden_.get()});
  if (rows_ == 0) {
    context.backend.finish();
  } else {
    context.backend.map_rows(
        {.columns = decoder_.shape.width, .norm = &decoder_.final_norm, .constants = constants_.get()},
        rows_of(hidden_), rows_of(hidden_));
  }
  return rows_of(hidden_);
}

}  // namespace quire::models
