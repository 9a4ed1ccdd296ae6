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
  const accel::HostRows states =
      backend.read(pass.run(backend, {.apply = linear}, {.inputs = {&input, 1}, .cache = &sequence.cache()}));

  std::vector<float> mean(decoder.shape.width);
  for (int row = 0; row < input.outputs; ++row) {
    for (std::size_t at = 0; at < mean.size(); ++at) mean[at] += states[row][at] / static_cast<float>(input.outputs);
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
  return {.decoder = std::move(spec.decoder),
          .lm_head = std::move(lm_head),
          .linears = std::move(packer).finish(),
          .is_tied = spec.is_tied};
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
      device_head_(allocator.make_head(
          model.lm_head.describe(model.linears.address_of(model.lm_head.linear()), max_tokens(), kMaxLogitRows))),
      centred_states_(allocator.keeps_whole_steps() ? nullptr
                                                    : allocator.allocate(kMaxLogitRows, model.decoder.shape.width)),
      logits_(allocator.allocate(kMaxLogitRows, model.lm_head.size())) {}

accel::Rows LanguageModelPass::forward(accel::Backend& backend, DecoderBatch batch) {
  if (model_.is_tied) batch.tied_head = device_head_.get();
  const auto linear = [&](LinearId id, accel::Rows input, accel::Rows output) {
    model_.linears.apply(backend, id, input, output);
  };
  return decoder_pass_.run(backend, {.apply = linear, .packed = &model_.linears}, batch);
}

void LanguageModelPass::compute_logits(accel::Backend& backend, accel::Rows states) {
  const std::size_t width = model_.decoder.shape.width;
  const accel::Rows input{.buffer = centred_states_.get(), .first = 0, .count = states.count};
  const accel::HostRows finals = backend.read(states);
  const accel::HostRows centred = backend.overwrite(input);
  for (int row = 0; row < states.count; ++row) model_.lm_head.centre({finals[row], width}, centred[row]);
  model_.linears.apply(backend, model_.lm_head.linear(), input, logit_rows(states.count));
}

}  // namespace quire::models
