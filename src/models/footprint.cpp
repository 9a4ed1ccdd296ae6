#include "models/footprint.h"

#include <algorithm>
#include <numeric>

#include "models/embedding/text_encoder_pass.h"
#include "models/layers/sensitivity.h"
#include "models/parakeet/parakeet_pass.h"
#include "models/vits/utterance.h"

namespace quire::models {
namespace {

// Each overload builds one kind on the meter, and returns what the meter cannot see.

Footprint build_on(accel::Meter& meter, LanguageModelSpec spec, execution::KvMode mode, std::optional<int> longest) {
  const int context = std::min(spec.decoder.context, longest.value_or(spec.decoder.context));
  if (meter.precision() == execution::Precision::int4) meter.reserve_weights(sensitive_layers_bytes(spec.linears));
  const LanguageModel model = pack(meter, std::move(spec));
  const LanguageModelPass pass(meter, model);
  meter.reserve_attention(context, model.decoder.shape.head_size);
  return {.weights = model.lm_head.host_bytes(),
          .scratch = pass.host_bytes(),
          .cache = model.decoder.cache_shape(mode),
          .context = context};
}

Footprint build_on(accel::Meter& meter, WhisperSpec spec, execution::KvMode mode, std::optional<int> longest) {
  PackedCache no_cache;
  const PackedLinears linears = LinearPacker(meter, std::move(spec.encoder_linears), no_cache).finish();
  const WhisperEncoderPass pass(meter, spec.encoder, linears, spec.language_model.decoder.kv_layout(mode));
  Footprint footprint = build_on(meter, std::move(spec.language_model), mode, longest);
  footprint.reserves_whole_context = true;
  return footprint;
}

Footprint build_on(accel::Meter& meter, ParakeetSpec spec, execution::KvMode /*mode*/, std::optional<int> /*longest*/) {
  PackedCache no_cache;
  const PackedLinears linears = LinearPacker(meter, std::move(spec.linears), no_cache).finish();
  const ParakeetPass pass(meter, spec.model);
  const TransformerShape& shape = spec.model.conformer.shape;
  return {.weights = DistanceKeys::bytes_for(shape, meter.precision()) + ParakeetPass::filter_bytes(spec.model),
          .scratch = RelativeAttention::bytes_for(shape),
          .context = Conformer::kMostFrames};
}

Footprint build_on(accel::Meter& meter, TextEncoderSpec spec, execution::KvMode /*mode*/, std::optional<int> longest) {
  PackedCache no_cache;
  TextEncoder& encoder = spec.encoder;
  encoder.context = std::min(encoder.context, longest.value_or(encoder.context));
  const PackedLinears linears = LinearPacker(meter, std::move(spec.linears), no_cache).finish();
  const TextEncoderPass pass(meter, encoder);
  return {.context = encoder.context};
}

Footprint build_on(accel::Meter& meter, LastTokenSpec spec, execution::KvMode mode, std::optional<int> longest) {
  PackedCache no_cache;
  const Decoder& decoder = spec.model.decoder;
  const int context = std::min(decoder.context, longest.value_or(decoder.context));
  const PackedLinears linears = LinearPacker(meter, std::move(spec.model.linears), no_cache).finish();
  const DecoderPass pass(meter, decoder);
  meter.reserve_attention(context, decoder.shape.head_size);
  return {.scratch = pass.host_bytes(), .cache = decoder.cache_shape(mode), .context = context};
}

// A voice runs on the host, and takes nothing of a backend but its threads.
Footprint build_on(accel::Meter& meter, const VitsSpec& spec, execution::KvMode /*mode*/,
                   std::optional<int> /*longest*/) {
  const SlotSizes slots = slot_sizes_for(spec.network);
  return {.weights = PackedFilters::bytes_for(spec.filters, meter.precision()) + spec.table_bytes,
          .scratch = std::reduce(slots.begin(), slots.end()),
          .context = Vits::kLongestText};
}

}  // namespace

Footprint footprint_of(Blueprint blueprint, const accel::BackendOptions& options, execution::KvMode mode,
                       std::optional<int> longest) {
  const std::unique_ptr<accel::Meter> meter = accel::make_meter(options);
  Footprint footprint =
      std::visit([&](auto& spec) { return build_on(*meter, std::move(spec), mode, longest); }, blueprint);
  footprint.weights += meter->weight_bytes();
  footprint.scratch += meter->scratch_bytes();
  footprint.device = meter->device_bytes();
  return footprint;
}

}  // namespace quire::models
