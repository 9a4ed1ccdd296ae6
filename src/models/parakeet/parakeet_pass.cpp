#include "models/parakeet/parakeet_pass.h"

#include <algorithm>

#include "base/error.h"

namespace quire::models {
namespace {

// The search takes the same tiles of frames as the subsampling.
constexpr int kStageFrames = SubsamplingPass::kTileFrames;

}  // namespace

int ParakeetPass::stages_for(int layers, int feature_frames) {
  const int tiles = divide_up(SubsamplingPass::frames_for(feature_frames), kStageFrames);
  return tiles == 0 ? 1 : 2 * tiles + layers * ConformerPass::kModulesPerLayer;
}

Bytes ParakeetPass::filter_bytes(const Parakeet& model) {
  // Five norms with their biases, the two biases of the queries, and that of the filter.
  constexpr int kVectorsPerLayer = 13;
  const TransformerShape& shape = model.conformer.shape;
  return sizeof(float) * shape.layers * shape.width * (model.conformer.conv_taps + kVectorsPerLayer);
}

ParakeetPass::ParakeetPass(accel::Allocator& allocator, const Parakeet& model)
    : model_(model),
      subsampling_(allocator, model.subsampling),
      conformer_(allocator, model.conformer),
      transducer_(allocator, model.transducer) {}

void ParakeetPass::start(std::vector<float> features) {
  frames_ = SubsamplingPass::frames_for(static_cast<int>(features.size()) / model_.subsampling.mel_bins);
  if (frames_ > Conformer::kMostFrames) fail(Fault::internal, "a window of {} frames is too long", frames_);
  features_ = std::move(features);
  emissions_.clear();
}

void ParakeetPass::run_stage(accel::Backend& backend, const PackedLinears& linears, const RelativeAttention& attention,
                             int stage) {
  if (frames_ == 0) return;
  const int tiles = divide_up(frames_, kStageFrames);
  const int modules = model_.conformer.shape.layers * ConformerPass::kModulesPerLayer;
  if (stage < tiles) {
    const int first = stage * kStageFrames;
    subsampling_.run(backend, linears, features_, conformer_.hidden(first, std::min(kStageFrames, frames_ - first)));
    if (stage == tiles - 1) features_ = std::vector<float>();
  } else if (stage < tiles + modules) {
    conformer_.run_module(backend, linears, attention, stage - tiles, frames_);
  } else {
    const int tile = stage - tiles - modules;
    if (tile == 0) transducer_.start(backend, linears, conformer_.hidden(0, frames_));
    transducer_.search_up_to(backend, linears, std::min((tile + 1) * kStageFrames, frames_), emissions_);
  }
}

}  // namespace quire::models
