#include "models/model.h"

#include <algorithm>

#include "base/pages.h"

namespace quire::models {

struct Model::Source {
  Source(const std::filesystem::path& folder, accel::Backend& backend)
      : config(execution::Config::read(folder / "config.json")),
        checkpoint(folder, backend),
        blueprint(read_blueprint(config, checkpoint)) {}

  execution::Config config;
  Checkpoint checkpoint;
  Blueprint blueprint;
};

Model::Model(accel::Backend& backend, const std::filesystem::path& folder, execution::KvMode mode,
             std::span<const Token> passage)
    : Model(backend, Source(folder, backend), mode, passage) {}

Model::Model(accel::Backend& backend, Source&& source, execution::KvMode mode, std::span<const Token> passage)
    : backend(backend),
      decoder(backend, std::move(source.blueprint.decoder), mode),
      vocabulary(backend, source.blueprint.head, usual_state(passage, source.blueprint.head.rows)) {
  if (source.blueprint.encoder) encoder.emplace(backend, std::move(*source.blueprint.encoder), decoder.kv_layout());
  files_ = source.checkpoint.finish_loading();
}

void Model::require_intact_weights() const {
  for (const auto& file : files_) file->require_intact();
}

std::vector<float> Model::usual_state(std::span<const Token> passage, int vocabulary_size) {
  constexpr int kBlocks = 2;
  Tokens tokens(passage.begin(), passage.end());
  std::erase_if(tokens, [&](Token token) { return token >= vocabulary_size; });
  const int count = std::min({static_cast<int>(tokens.size()), kBlocks * execution::kBlockTokens, decoder.context()});
  const bool centred = backend.precision() == execution::Precision::int8 && count > 1;
  // What a decoder does without its encoder's output is no guide to its layers' inputs.
  if (!centred || decoder.has_encoder()) decoder.pack(backend);
  if (!centred) return {};

  const Bytes block_bytes = decoder.kv_layout().block_bytes();
  const Pages memory((kBlocks + 1) * block_bytes);
  std::byte* const blocks[kBlocks] = {memory.data(), memory.data() + block_bytes};
  // A decoder that has an encoder hears zeros.
  const std::vector<std::byte*> silence(WhisperEncoder::cross_blocks(), memory.data() + kBlocks * block_bytes);
  // The first position is like no other.
  const SequenceInput piece{std::span(tokens).first(count), 0, count - 1, blocks, silence};
  const std::span<const float> states = decoder.forward(backend, {&piece, 1});
  std::vector<float> mean(decoder.width());
  for (std::size_t at = 0; at < states.size(); ++at)
    mean[at % mean.size()] += states[at] / static_cast<float>(piece.outputs);
  return mean;
}

}  // namespace quire::models
