#include "runtime/whisper/whisper_runner.h"

#include <algorithm>

#include "runtime/loader.h"
#include "runtime/whisper/whisper_model.h"

namespace quire::runtime {
namespace {

WindowPolicy& window_policy(batch::Policy* policy) { return dynamic_cast<WindowPolicy&>(*policy); }

// Attention does not depend on the order of its keys. So a table that repeats some blocks attends to those alone, and
// no kernel needs a mask.
std::vector<batch::BlockId> focused_table(batch::BlockTable blocks, std::span<const int> focus) {
  std::vector<batch::BlockId> table(blocks.size());
  for (std::size_t at = 0; at < table.size(); ++at) table[at] = blocks[focus[at % focus.size()]];
  return table;
}

WhisperFormat read_whisper_format(const Loading& loading, int mel_bins, const execution::KvLayout& decoder) {
  const ServedModel& model = loading.served;
  try {
    return {loading.source, model.tokenizer, mel_bins, model.vocabulary, decoder, model.defaults.language};
  } catch (const Error& error) {
    if (error.fault() != Fault::usage) throw;
    fail(Fault::usage, "{}: {}", loading.choice.origins.at("language"), error.what());
  }
}

}  // namespace

WhisperRunner::WhisperRunner(accel::Backend& backend, models::WhisperEncoder encoder,
                             models::PackedLinears encoder_linears, models::LanguageModel model, execution::KvMode mode,
                             models::WeightFiles files)
    : backend_(backend),
      encoder_(std::move(encoder)),
      encoder_linears_(std::move(encoder_linears)),
      decoder_(backend, std::move(model), mode, std::move(files)),
      encoder_pass_(backend, encoder_, encoder_linears_, decoder_.cache().full->layout()) {}

batch::ModelTraits WhisperRunner::traits() const {
  return {.cache = decoder_.cache().shape,
          .max_step_tokens = decoder_.max_step_tokens(),
          .encoder_stages = encoder_pass_.stages(),
          .preemptible = false,      // it would have to be encoded again
          .shares_prefixes = false,  // K and V depend on the audio too
          .streams = false};         // a window's text is read when it is whole
}

void WhisperRunner::enter(Stage stage) const {
  if (observer_) observer_(stage);
}

void WhisperRunner::encode(const batch::EncoderSlice& slice) {
  enter(Stage::encoder);
  if (slice.first == 0) encoder_pass_.start(backend_, window_policy(slice.policy).take_features());
  for (int stage = slice.first; stage < slice.first + slice.count; ++stage) {
    encoder_pass_.run_stage(backend_, stage, *decoder_.cache().full, slice.cross_block_table);
  }
  backend_.finish();
  enter(Stage::idle);
}

void WhisperRunner::decode(std::span<const batch::Chunk> chunks) {
  enter(Stage::decoder);
  inputs_.clear();
  std::vector<std::vector<batch::BlockId>> focused_tables;
  for (const batch::Chunk& chunk : chunks) {
    const WindowPolicy& policy = window_policy(chunk.policy);
    models::SequenceInput input = DecoderRunner::input_of(chunk);
    input.watched = !policy.watched_heads().empty();
    if (const std::vector<int> focus = policy.focus(); !focus.empty()) {
      focused_tables.push_back(focused_table(chunk.blocks.cross_table, focus));
      input.blocks.cross_table = focused_tables.back();
      input.rearranged = true;
    }
    inputs_.push_back(input);
  }
  const auto watch = [chunks](int input, int position, int layer, int head, std::span<const float> weights) {
    WindowPolicy& policy = window_policy(chunks[input].policy);
    const std::span<const AttentionHead> heads = policy.watched_heads();
    for (int index = 0; index < std::ssize(heads); ++index) {
      if (heads[index].layer == layer && heads[index].head == head) policy.observe_attention(index, position, weights);
    }
  };
  const auto watches = [chunks](int layer, int head) {
    const auto is_this = [&](const AttentionHead& watched) { return watched.layer == layer && watched.head == head; };
    return std::ranges::any_of(chunks, [&](const batch::Chunk& chunk) {
      return std::ranges::any_of(window_policy(chunk.policy).watched_heads(), is_this);
    });
  };
  const accel::Rows states = decoder_.forward(inputs_, {.watches = watches, .show = watch});
  // A whole step is one submission, so its head cannot be timed apart.
  if (!backend_.keeps_whole_steps()) enter(Stage::lm_head);
  decoder_.score(chunks, states);
  enter(Stage::idle);
}

LoadedModel load_kind(Loading& loading, models::WhisperSpec spec) {
  const int mel_bins = spec.encoder.mel_bins;
  const execution::KvLayout layout = spec.language_model.decoder.kv_layout(loading.kv_mode);
  models::LanguageModel weights = loading.load(std::move(spec.language_model));
  models::PackedLinears encoder_linears =
      models::LinearPacker(loading.backend, std::move(spec.encoder_linears), loading.cache).finish();
  models::WeightFiles files = loading.checkpoint.finish_loading();
  LoadedModel loaded;
  loaded.runner = std::make_unique<WhisperRunner>(loading.backend, std::move(spec.encoder), std::move(encoder_linears),
                                                  std::move(weights), loading.kv_mode, std::move(files));
  loaded.served = std::make_shared<WhisperModel>(loading.served, read_whisper_format(loading, mel_bins, layout));
  return loaded;
}

}  // namespace quire::runtime
