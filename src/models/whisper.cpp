#include "models/whisper.h"

#include <algorithm>

#include "accel/vector_math.h"

namespace quire::models {
namespace {

constexpr int kEncoderPositions = WhisperEncoder::kPositions;
constexpr int kEncoderFrames = WhisperEncoder::kFrames;
// All but Q, K and V is computed a tile of positions at a time, which keeps the scratch small and in the cache.
constexpr int kTileRows = 384;
constexpr int kTiles = divide_up(kEncoderPositions, kTileRows);
// One for Q, K and V, and one for each tile.
constexpr int kStagesPerLayer = 1 + kTiles;

accel::Rows row_range(const std::unique_ptr<accel::Buffer>& buffer, int first, int count) {
  return {.buffer = buffer.get(), .first = first, .count = count};
}

accel::Rows all_positions(const std::unique_ptr<accel::Buffer>& buffer) {
  return row_range(buffer, 0, kEncoderPositions);
}

accel::Rows tile_of(const std::unique_ptr<accel::Buffer>& buffer, int tile) {
  return row_range(buffer, tile * kTileRows, std::min(kTileRows, kEncoderPositions - tile * kTileRows));
}

}  // namespace

WhisperEncoderPass::WhisperEncoderPass(accel::Allocator& allocator, const WhisperEncoder& encoder,
                                       const PackedLinears& linears, const execution::KvLayout& decoder_layout)
    : encoder_(encoder),
      linears_(linears),
      frames_(allocator.allocate(kEncoderFrames + 2, encoder.mel_bins)),
      convolved_(allocator.allocate(2 * kTileRows + 2, encoder.shape.width)),
      hidden_(allocator.allocate(kEncoderPositions, encoder.shape.width)),
      qkv_(allocator.allocate(kEncoderPositions, 3 * encoder.shape.width)),
      attended_(allocator.allocate(kTileRows, encoder.shape.width)),
      ffn_(allocator.allocate(kTileRows, encoder.shape.ffn_width)),
      attention_(
          allocator.make_encoder_attention(kEncoderPositions, encoder.shape.query_heads, encoder.shape.head_size)) {
  allocator.reserve_cross(decoder_layout, kEncoderPositions);
}

// The convolutions, then each layer's stages, then one for each decoder layer's K and V.
int WhisperEncoderPass::stages() const {
  return static_cast<int>(1 + encoder_.layers.size() * kStagesPerLayer + encoder_.cross_kv_proj.size());
}

void WhisperEncoderPass::start(accel::Backend& backend, std::span<const float> features) {
  const std::size_t bins = encoder_.mel_bins;
  const accel::HostRows frames = backend.overwrite(row_range(frames_, 1, kEncoderFrames));
  for (int frame = 0; frame < kEncoderFrames; ++frame)
    std::ranges::copy(features.subspan(frame * bins, bins), frames[frame]);

  const accel::Matrix& positions = encoder_.embed_positions;
  const accel::HostRows hidden = backend.overwrite(all_positions(hidden_));
  const int rows_per_read = hidden.stride == positions.columns ? kEncoderPositions : 1;
  for (int row = 0; row < kEncoderPositions; row += rows_per_read) positions.read(row, rows_per_read, hidden[row]);
}

void WhisperEncoderPass::run_stage(accel::Backend& backend, int stage, const accel::KvStore& store,
                                   accel::BlockTable cross_block_table) {
  const int first_cross_stage = stages() - static_cast<int>(encoder_.cross_kv_proj.size());
  if (stage == 0) {
    convolve(backend);
  } else if (stage < first_cross_stage) {
    const WhisperEncoder::Layer& layer = encoder_.layers[(stage - 1) / kStagesPerLayer];
    const int part = (stage - 1) % kStagesPerLayer;
    if (part == 0) {
      project_qkv(backend, layer);
    } else {
      finish_tile(backend, layer, part - 1);
    }
  } else {
    store_cross(backend, {.store = &store, .layer = stage - first_cross_stage}, cross_block_table);
  }
}

// Position p reads the first convolution at frames 2p - 1 to 2p + 1. Frame -1 is the row of zeros.
void WhisperEncoderPass::convolve(accel::Backend& backend) {
  for (int tile = 0; tile < kTiles; ++tile) {
    const accel::Rows hidden = tile_of(hidden_, tile);
    const int first_frame = std::max(0, 2 * hidden.first - 1);
    const int frames = 2 * (hidden.first + hidden.count) - first_frame;
    linears_.apply(backend, encoder_.conv1, row_range(frames_, first_frame, frames + 2),
                   row_range(convolved_, 1, frames));
    const int first_row = tile == 0 ? 0 : 1;
    linears_.apply(backend, encoder_.conv2, row_range(convolved_, first_row, 2 * hidden.count + 1), hidden);
  }
}

void WhisperEncoderPass::project_qkv(accel::Backend& backend, const WhisperEncoder::Layer& layer) {
  linears_.apply(backend, layer.attention.qkv_proj, all_positions(hidden_), all_positions(qkv_));
  attention_->set_keys(all_positions(qkv_));
}

void WhisperEncoderPass::finish_tile(accel::Backend& backend, const WhisperEncoder::Layer& layer, int tile) {
  const accel::Rows hidden = tile_of(hidden_, tile);
  const accel::Rows attended = row_range(attended_, 0, hidden.count);
  const accel::Rows ffn = row_range(ffn_, 0, hidden.count);
  attention_->attend(tile_of(qkv_, tile), attended);
  linears_.apply(backend, layer.attention.o_proj, attended, hidden);
  linears_.apply(backend, layer.mlp.ffn_up, hidden, ffn);
  linears_.apply(backend, layer.mlp.ffn_down, ffn, hidden);
}

void WhisperEncoderPass::store_cross(accel::Backend& backend, const accel::CacheLayer& cache,
                                     accel::BlockTable cross_block_table) {
  linears_.apply(backend, encoder_.cross_kv_proj[cache.layer], all_positions(hidden_), all_positions(qkv_));
  backend.store_cross(cache, cross_block_table, 0, all_positions(qkv_));
}

std::vector<float> WhisperEncoderPass::output(accel::Backend& backend) const {
  const accel::HostRows hidden = backend.read(all_positions(hidden_));
  const std::size_t width = encoder_.shape.width;
  std::vector<float> states(kEncoderPositions * width);
  for (int row = 0; row < kEncoderPositions; ++row) {
    backend.math().normalize(encoder_.final_norm, hidden[row], &states[row * width]);
  }
  return states;
}

}  // namespace quire::models
