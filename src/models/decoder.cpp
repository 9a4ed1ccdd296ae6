#include "models/decoder.h"

#include <algorithm>
#include <cmath>

#include "accel/vector_math.h"

namespace quire::models {
namespace {

accel::Rows first_rows(const std::unique_ptr<accel::Buffer>& buffer, int count) { return {buffer.get(), 0, count}; }

const accel::Norm* pointer_to(const std::optional<accel::Norm>& norm) { return norm ? &*norm : nullptr; }

}  // namespace

Decoder::Decoder(accel::Allocator& allocator, DecoderSpec spec, execution::KvMode mode)
    : shape_(spec.shape),
      context_(spec.context),
      kv_layout_{shape_.layers, shape_.kv_heads, shape_.head_size, mode},
      tokens_(std::move(spec.tokens)),
      positions_(std::move(spec.positions)),
      frequencies_(std::move(spec.frequencies)),
      final_norm_(std::move(spec.final_norm)) {
  kv_layout_.check();
  for (LayerSpec& layer : spec.layers) layers_.emplace_back(std::move(layer));
  hidden_ = allocator.allocate(kMaxTokens, shape_.width);
  qkv_ = allocator.allocate(kMaxTokens, (shape_.query_heads + 2 * shape_.kv_heads) * shape_.head_size);
  attended_ = allocator.allocate(kMaxTokens, shape_.query_heads * shape_.head_size);
  expanded_ = allocator.allocate(kMaxTokens, shape_.ffn_width);
}

void Decoder::pack(accel::Allocator& allocator) {
  for (Layer& layer : layers_) layer.pack(allocator);
}

std::span<const float> Decoder::forward(accel::Backend& backend, std::span<const SequenceInput> pieces,
                                        const Watcher& watcher) {
  int rows = 0;
  runs_.clear();
  for (const SequenceInput& piece : pieces) {
    const int count = static_cast<int>(piece.tokens.size());
    runs_.push_back({rows, count, piece.position, count, piece.blocks});
    rows += count;
  }
  embed(backend, pieces, rows);

  for (int index = 0; index < shape_.layers; ++index) {
    Layer& layer = layers_[index];
    // Once the last layer has stored its keys and values, nothing reads a row whose output is not wanted.
    const bool last = index + 1 == shape_.layers;
    for (std::size_t piece = 0; last && piece < pieces.size(); ++piece) {
      if (!pieces[piece].watched) runs_[piece].attended = pieces[piece].outputs;
    }
    layer.qkv.apply(backend, first_rows(hidden_, rows), first_rows(qkv_, rows));
    backend.self_attention({{kv_layout_, index},
                            shape_.query_heads,
                            layer.attention_scale,
                            pointer_to(layer.query_norm),
                            pointer_to(layer.key_norm),
                            frequencies_.empty() ? nullptr : rotations_.data()},
                           runs_, first_rows(qkv_, rows), first_rows(attended_, rows));
    if (last) rows = keep_wanted_rows(backend, rows);
    if (rows == 0) return {};
    layer.attention_output.apply(backend, first_rows(attended_, rows), first_rows(hidden_, rows));
    if (layer.cross_query) attend_to_encoder(backend, pieces, index, rows, watcher);
    layer.ffn_up.apply(backend, first_rows(hidden_, rows), first_rows(expanded_, rows));
    layer.ffn_down.apply(backend, first_rows(expanded_, rows), first_rows(hidden_, rows));
  }
  return final_states(backend, pieces, rows);
}

void Decoder::embed(accel::Backend& backend, std::span<const SequenceInput> pieces, int rows) {
  const accel::HostRows hidden = backend.overwrite(first_rows(hidden_, rows));
  const std::size_t width = shape_.width;
  rotations_.clear();
  int row = 0;
  for (const SequenceInput& piece : pieces) {
    const int count = static_cast<int>(piece.tokens.size());
    if (positions_) {
      host_rows_.resize(count * width);
      positions_->read(piece.position, count, host_rows_.data());
    }
    for (int token = 0; token < count; ++token, ++row) {
      tokens_.read(piece.tokens[token], 1, hidden[row]);
      if (positions_) backend.math().add({hidden[row], width}, &host_rows_[token * width], 0);
      const auto position = static_cast<float>(piece.position + token);
      for (const float frequency : frequencies_) rotations_.push_back(std::cos(position * frequency));
      for (const float frequency : frequencies_) rotations_.push_back(std::sin(position * frequency));
    }
  }
}

// Moves each run's attended rows to the front of the two live buffers. Returns how many there are.
int Decoder::keep_wanted_rows(accel::Backend& backend, int rows) {
  int kept = 0;
  for (const accel::CacheRun& run : runs_) kept += run.attended;
  if (kept == rows || kept == 0) return kept;
  for (accel::Buffer* buffer : {hidden_.get(), attended_.get()}) {
    const std::ptrdiff_t columns = buffer->columns();
    const accel::HostRows all = backend.read({buffer, 0, rows});
    host_rows_.clear();
    for (const accel::CacheRun& run : runs_) {
      for (int row = run.row + run.count - run.attended; row < run.row + run.count; ++row) {
        host_rows_.insert(host_rows_.end(), all[row], all[row] + columns);
      }
    }
    const accel::HostRows front = backend.write({buffer, 0, kept});
    for (int row = 0; row < kept; ++row) std::copy_n(&host_rows_[row * columns], columns, front[row]);
  }
  int row = 0;
  for (accel::CacheRun& run : runs_) {
    run = {row, run.attended, run.position + run.count - run.attended, run.attended, run.blocks};
    row += run.count;
  }
  return kept;
}

void Decoder::attend_to_encoder(accel::Backend& backend, std::span<const SequenceInput> pieces, int layer, int rows,
                                const Watcher& watcher) {
  // The beams of one window become one run, which reads their keys and values once.
  cross_runs_.clear();
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    const SequenceInput& piece = pieces[index];
    if (cross_runs_.empty() || cross_runs_.back().blocks.front() != piece.cross_blocks.front()) {
      cross_runs_.push_back({runs_[index].row, 0, 0, 0, piece.cross_blocks, piece.watched, piece.rearranged});
    }
    cross_runs_.back().attended = cross_runs_.back().count += runs_[index].count;
  }
  accel::AttentionSpec spec{{kv_layout_, layer}, shape_.query_heads, layers_[layer].attention_scale};
  spec.watcher = [&](int row, int head, std::span<const float> weights) {
    const auto run =
        std::ranges::find_if(runs_, [&](const accel::CacheRun& each) { return row < each.row + each.count; });
    watcher(static_cast<int>(run - runs_.begin()), run->position + row - run->row, layer, head, weights);
  };
  layers_[layer].cross_query.apply(backend, first_rows(hidden_, rows), first_rows(qkv_, rows));
  backend.cross_attention(spec, cross_runs_, kEncoderPositions, first_rows(qkv_, rows), first_rows(attended_, rows));
  layers_[layer].cross_output.apply(backend, first_rows(attended_, rows), first_rows(hidden_, rows));
}

std::span<const float> Decoder::final_states(accel::Backend& backend, std::span<const SequenceInput> pieces, int rows) {
  const accel::HostRows hidden = backend.read(first_rows(hidden_, rows));
  host_rows_.resize(static_cast<std::size_t>(rows) * shape_.width);
  float* state = host_rows_.data();
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    const int end = runs_[index].row + runs_[index].count;
    for (int row = end - pieces[index].outputs; row < end; ++row, state += shape_.width) {
      backend.math().normalize(final_norm_, hidden[row], state);
    }
  }
  return {host_rows_.data(), state};
}

}  // namespace quire::models
