#include "models/footprint.h"

#include <algorithm>

#include "accel/meter.h"
#include "models/model.h"

namespace quire::models {

Footprint footprint_of(const execution::Config& config, const accel::BackendOptions& options, execution::KvMode mode,
                       std::optional<int> longest) {
  Checkpoint no_data;
  Blueprint blueprint = read_blueprint(config, no_data);
  accel::Meter meter(options);
  Decoder decoder(meter, std::move(blueprint.decoder), mode);
  decoder.pack(meter);
  const int context = std::min(decoder.context(), longest.value_or(decoder.context()));
  meter.reserve_attention(context, decoder.kv_layout().head_size);
  const Bytes host_weights = LmHead::measure(meter, blueprint.head);
  const int cross_blocks = blueprint.encoder ? WhisperEncoder::cross_blocks() : 0;
  if (blueprint.encoder) const WhisperEncoder encoder(meter, std::move(*blueprint.encoder), decoder.kv_layout());
  return {meter.weight_bytes() + host_weights,
          meter.scratch_bytes() + decoder.host_bytes(),
          meter.device_bytes(),
          decoder.kv_layout(),
          cross_blocks,
          context};
}

}  // namespace quire::models
