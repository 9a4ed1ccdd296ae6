#include "models/whisper_encoder.h"

#include <algorithm>

#include "accel/vector_math.h"

namespace quire::models {
namespace {

// All but Q, K and V is computed a tile of positions at a time, which keeps the scratch small and in the cache.
constexpr int kTileRows = 384;
constexpr int kTiles = divide_up(kEncoderPositions, kTileRows);
constexpr int kStagesPerLayer = 1 + kTiles;

accel::Rows tile_of(const std::unique_ptr<accel::Buffer>& buffer, int tile) {
  return {buffer.get(), tile * kTileRows, std::min(kTileRows, kEncoderPositions - tile * kTileRows)};
}

}  // namespace

WhisperEncoder::WhisperEncoder(accel::Allocator& allocator, WhisperEncoderSpec spec,
                               const execution::KvLayout& decoder_layout)
    : mel_bins_(spec.mel_bins),
      decoder_layout_(decoder_layout),
      positions_(std::move(spec.positions)),
      final_norm_(std::move(spec.final_norm)),
      first_convolution_(allocator.pack(spec.first_convolution)),
      second_convolution_(allocator.pack(spec.second_convolution)),
      frames_(allocator.allocate(kFrames + 2, mel_bins_)),
      convolved_(allocator.allocate(2 * kTileRows + 2, spec.shape.width)),
      hidden_(allocator.allocate(kEncoderPositions, spec.shape.width)),
      qkv_(allocator.allocate(kEncoderPositions, 3 * spec.shape.width)),
      attended_(allocator.allocate(kTileRows, spec.shape.width)),
      expanded_(allocator.allocate(kTileRows, spec.shape.ffn_width)),
      attention_(allocator.make_encoder_attention(kEncoderPositions, spec.shape.query_heads, spec.shape.head_size)) {
  for (LayerSpec& layer : spec.layers) layers_.emplace_back(std::move(layer)).pack(allocator);
  for (const accel::LinearSpec& cross_kv : spec.cross_kv) cross_kv_.push_back(allocator.pack(cross_kv));
  allocator.reserve_cross(decoder_layout, kEncoderPositions);
}

int WhisperEncoder::stages() const { return static_cast<int>(1 + layers_.size() * kStagesPerLayer + cross_kv_.size()); }

void WhisperEncoder::start(accel::Backend& backend, std::span<const float> features) {
  const accel::HostRows frames = backend.overwrite({frames_.get(), 1, kFrames});
  for (int frame = 0; frame < kFrames; ++frame) {
    std::ranges::copy(features.subspan(static_cast<std::size_t>(frame) * mel_bins_, mel_bins_), frames[frame]);
  }
  const accel::HostRows hidden = backend.overwrite({hidden_.get(), 0, kEncoderPositions});
  const int rows_per_read = hidden.stride == positions_.columns ? kEncoderPositions : 1;
  for (int row = 0; row < kEncoderPositions; row += rows_per_read) positions_.read(row, rows_per_read, hidden[row]);
}

void WhisperEncoder::run_stage(accel::Backend& backend, int stage, std::span<std::byte* const> cross_blocks) {
  if (stage-- == 0) return convolve(backend);
  const int layer_stages = static_cast<int>(layers_.size()) * kStagesPerLayer;
  if (stage >= layer_stages) return store_cross(backend, stage - layer_stages, cross_blocks);
  Layer& layer = layers_[stage / kStagesPerLayer];
  const int part = stage % kStagesPerLayer;
  part == 0 ? project_qkv(backend, layer) : finish_layer(backend, layer, part - 1);
}

// Position p reads the first convolution at frames 2p - 1 to 2p + 1. Frame -1 is the row of zeros.
void WhisperEncoder::convolve(accel::Backend& backend) {
  for (int tile = 0; tile < kTiles; ++tile) {
    const accel::Rows hidden = tile_of(hidden_, tile);
    const int first_frame = std::max(0, 2 * hidden.first - 1);
    const int frames = 2 * (hidden.first + hidden.count) - first_frame;
    backend.linear(*first_convolution_, {frames_.get(), first_frame, frames + 2}, {convolved_.get(), 1, frames});
    backend.linear(*second_convolution_, {convolved_.get(), tile == 0 ? 0 : 1, 2 * hidden.count + 1}, hidden);
  }
}

void WhisperEncoder::project_qkv(accel::Backend& backend, Layer& layer) {
  const accel::Rows qkv{qkv_.get(), 0, kEncoderPositions};
  layer.qkv.apply(backend, {hidden_.get(), 0, kEncoderPositions}, qkv);
  attention_->set_keys(qkv);
}

void WhisperEncoder::finish_layer(accel::Backend& backend, Layer& layer, int tile) {
  const accel::Rows hidden = tile_of(hidden_, tile);
  const accel::Rows attended{attended_.get(), 0, hidden.count};
  const accel::Rows expanded{expanded_.get(), 0, hidden.count};
  attention_->attend(tile_of(qkv_, tile), attended);
  layer.attention_output.apply(backend, attended, hidden);
  layer.ffn_up.apply(backend, hidden, expanded);
  layer.ffn_down.apply(backend, expanded, hidden);
}

void WhisperEncoder::store_cross(accel::Backend& backend, int decoder_layer, std::span<std::byte* const> cross_blocks) {
  const accel::Rows kv{qkv_.get(), 0, kEncoderPositions};
  backend.linear(*cross_kv_[decoder_layer], {hidden_.get(), 0, kEncoderPositions}, kv);
  backend.store_cross({decoder_layout_, decoder_layer}, cross_blocks, 0, kv);
}

std::vector<float> WhisperEncoder::output(accel::Backend& backend) const {
  const accel::HostRows hidden = backend.read({hidden_.get(), 0, kEncoderPositions});
  const std::size_t width = hidden_->columns();
  std::vector<float> states(kEncoderPositions * width);
  for (int row = 0; row < kEncoderPositions; ++row)
    backend.math().normalize(final_norm_, hidden[row], &states[row * width]);
  return states;
}

}  // namespace quire::models
