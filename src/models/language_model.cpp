#include "models/language_model.h"

#include <algorithm>
#include <functional>

#include "models/layers/sensitivity.h"

namespace quire::models {
namespace {

constexpr int kMostCalibrationTokens = 64;

Tokens calibration_tokens(const LanguageModelSpec& spec, std::span<const Token> passage) {
  Tokens tokens(passage.begin(), passage.end());
  std::erase_if(tokens, [&](Token token) { return token >= spec.lm_head.rows; });
  tokens.resize(std::min({static_cast<int>(tokens.size()), kMostCalibrationTokens, spec.decoder.context}));
  return tokens;
}

// Runs the tokens, and returns the mean of their final states.
std::vector<float> run_passage(accel::Backend& backend, const Decoder& decoder, const ApplyLinear& linear,
                               execution::KvMode mode, std::span<const Token> tokens) {
  const LoneSequence sequence(backend, decoder, mode, kMostCalibrationTokens);
  // The first position is left out of the mean, since it is an attention sink whose state is unlike the others.
  const SequenceInput input{
      .tokens = tokens, .position = 0, .outputs = static_cast<int>(tokens.size()) - 1, .blocks = sequence.blocks()};
  DecoderPass pass(backend, decoder);
  const std::span<const float> states =
      pass.run(backend, {.apply = linear}, {.inputs = {&input, 1}, .cache = &sequence.cache()});

  std::vector<float> mean(decoder.shape.width);
  for (std::size_t at = 0; at < states.size(); ++at) {
    mean[at % mean.size()] += states[at] / static_cast<float>(input.outputs);
  }
  return mean;
}

// Whether anything will be rounded that calibration could fit.
bool gains_by_calibration(const LanguageModelSpec& spec) {
  const auto is_on_grid = [](const accel::Projection& part) { return part.weight.grid.has_value(); };
  const auto is_all_on_grid = [&](const accel::LinearSpec& linear) {
    return linear.keeps_floats || std::ranges::all_of(linear.parts, is_on_grid);
  };
  return !spec.lm_head.grid || !std::ranges::all_of(spec.linears.specs, is_all_on_grid);
}

void mark_sensitive_layers(accel::Backend& backend, LanguageModelSpec& spec, execution::KvMode mode,
                           std::span<const Token> tokens, PackedCache& cache) {
  std::vector<std::uint8_t> sensitive(spec.linears.specs.size());
  if (!cache.restores() && sensitive_layers_bytes(spec.linears) > 0) {
    SensitivityProbe probe(backend, spec.linears);
    run_passage(backend, spec.decoder, std::bind_front(&SensitivityProbe::measure_and_apply, &probe), mode, tokens);
    sensitive = probe.most_sensitive();
  }
  cache.transfer(sensitive);
  for (std::size_t linear = 0; linear < sensitive.size(); ++linear)
    spec.linears.specs[linear].sensitive |= sensitive[linear] != 0;
}

LanguageModel finish_packing(accel::Allocator& allocator, LanguageModelSpec& spec, LinearPacker packer,
                             std::vector<float> mean_state, PackedCache& cache) {
  packer.pack_remaining();
  LmHead lm_head(allocator, packer, std::move(spec.lm_head), spec.logit_cap, std::move(mean_state));
  lm_head.transfer(cache);
  return {.decoder = std::move(spec.decoder), .lm_head = std::move(lm_head), .linears = std::move(packer).finish()};
}

}  // namespace

LanguageModel pack(accel::Allocator& allocator, LanguageModelSpec spec) {
  PackedCache no_cache;
  return finish_packing(allocator, spec, LinearPacker(allocator, std::move(spec.linears), no_cache), {}, no_cache);
}

LanguageModel calibrate_and_pack(accel::Backend& backend, LanguageModelSpec spec, execution::KvMode mode,
                                 std::span<const Token> passage, PackedCache& cache) {
  const Tokens tokens = calibration_tokens(spec, passage);
  const bool calibrates = is_integer(backend.precision()) && tokens.size() >= 2 && gains_by_calibration(spec);
  if (calibrates && backend.precision() == execution::Precision::int4)
    mark_sensitive_layers(backend, spec, mode, tokens, cache);
  LinearPacker packer(backend, std::move(spec.linears), cache);
  std::vector<float> mean_state;
  if (calibrates && !cache.restores()) {
    // There is no encoder's output here, so cross-attention reads blocks of zeros. The layers' inputs are then no
    // guide to real ones, and only the mean state is taken from the pass.
    if (spec.decoder.cross_blocks() > 0) packer.pack_remaining();
    const ApplyLinear linear = std::bind_front(&LinearPacker::calibrate_and_apply, &packer, std::ref(backend));
    mean_state = run_passage(backend, spec.decoder, linear, mode, tokens);
  }
  return finish_packing(backend, spec, std::move(packer), std::move(mean_state), cache);
}

PackedLinears calibrate_and_pack_decoder(accel::Backend& backend, LanguageModelSpec& spec, execution::KvMode mode,
                                         std::span<const Token> passage, PackedCache& cache) {
  const Tokens tokens = calibration_tokens(spec, passage);
  LinearPacker packer(backend, std::move(spec.linears), cache);
  if (is_integer(backend.precision()) && tokens.size() >= 2 && !cache.restores()) {
    const ApplyLinear linear = std::bind_front(&LinearPacker::calibrate_and_apply, &packer, std::ref(backend));
    run_passage(backend, spec.decoder, linear, mode, tokens);
  }
  return std::move(packer).finish();
}

LanguageModelPass::LanguageModelPass(accel::Allocator& allocator, const LanguageModel& model)
    : model_(model),
      decoder_pass_(allocator, model.decoder),
      centred_states_(allocator.allocate(kMaxLogitRows, model.decoder.shape.width)),
      logits_(allocator.allocate(kMaxLogitRows, model.lm_head.size())) {}

std::span<const float> LanguageModelPass::forward(accel::Backend& backend, const DecoderBatch& batch) {
  const auto linear = [&](LinearId id, accel::Rows input, accel::Rows output) {
    model_.linears.apply(backend, id, input, output);
  };
  return decoder_pass_.run(backend, {.apply = linear, .packed = &model_.linears}, batch);
}

accel::HostRows LanguageModelPass::compute_logits(accel::Backend& backend, std::span<const float> states) {
  const std::size_t width = model_.decoder.shape.width;
  const int rows = static_cast<int>(states.size() / width);
  const accel::Rows input{.buffer = centred_states_.get(), .first = 0, .count = rows};
  const accel::Rows output{.buffer = logits_.get(), .first = 0, .count = rows};
  const accel::HostRows centred = backend.overwrite(input);
  for (int row = 0; row < rows; ++row) model_.lm_head.centre(states.subspan(row * width, width), centred[row]);
  model_.linears.apply(backend, model_.lm_head.linear(), input, output);
  return backend.read(output);
}

}  // namespace quire::models
