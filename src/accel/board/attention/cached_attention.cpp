#include "accel/board/attention/cached_attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "accel/board/device/mirrored_buffer.h"
#include "accel/board/step/resident_constants.h"
#include "base/error.h"

namespace quire::accel::board {
namespace {

using execution::kBlockTokens;

// As in shaders/attention/attend.comp.
constexpr int kTileQueries = 4;
constexpr int kStripKeys = 2 * kLanes;
constexpr int kMostSegments = 16;
// It keeps a pass within the 65,535 workgroups of a dispatch, and its tiles within half of the tables' memory.
constexpr int kMostPassQueries = 65'535;

void to_softmax(std::span<float> scores) {
  const float highest = std::ranges::max(scores);
  double total = 0;
  for (float& score : scores) {
    score = std::exp(score - highest);
    total += score;
  }
  for (float& score : scores) score = static_cast<float>(score / total);
}

}  // namespace

CachedAttention::CachedAttention(Queue& queue, Tables& tables, const AttentionSpec& spec)
    : queue_(queue),
      tables_(tables),
      spec_(spec),
      store_(DeviceKvStore::of(*spec.cache.store)),
      layout_(store_.layout()),
      addressed_(queue.device().uses(kAddresses)) {
  for (int head = 0; spec.watcher && head < spec.query_heads; ++head) {
    if (!spec.watches || spec.watches(head)) watched_heads_.push_back(head);
  }
}

Shader CachedAttention::shader(Dispatch kind) const {
  return {
      kind,
      {static_cast<std::uint32_t>(layout_.stored_head_size() / 4), layout_.mode == execution::KvMode::fp16 ? 1U : 0U}};
}

// What a shader that uses no addresses is given of a block.
Range CachedAttention::layer_in(const Stretch& stretch, int block) const {
  const Bytes bytes = layout_.kv_heads * layout_.head_bytes();
  return store_.range_of(stretch.run->block_table[block]).part(spec_.cache.layer * bytes, bytes);
}

void CachedAttention::hold_blocks(const Pass& pass) const {
  for (const Stretch& stretch : pass) {
    for (int block = stretch.first_block(); block < stretch.end_block(); ++block)
      store_.hold(stretch.run->block_table[block]);
  }
}

// Cuts the stretches so that each pass has at most `most_rows`, lies within one binding, and has a table that fits.
std::vector<CachedAttention::Pass> CachedAttention::passes_of(std::span<const Stretch> stretches, int most_rows,
                                                              int row_columns) const {
  const int reach = static_cast<int>(kBindingBytes / row_bytes(row_columns));
  most_rows = std::min(most_rows, kMostPassQueries / std::max(spec_.query_heads, 1));
  std::vector<Pass> passes;
  int room = 0;
  std::size_t words = 0;
  for (Stretch rest : stretches) {
    while (rest.count > 0) {
      words += StepTable::words_for(rest);
      if (room == 0 || rest.row >= passes.back().front().row + reach ||
          words * sizeof(std::uint32_t) > kTableBytes / 2) {
        passes.emplace_back();
        room = most_rows;
        words = StepTable::words_for(rest);
      }
      const int first_row = passes.back().empty() ? rest.row : passes.back().front().row;
      Stretch& taken = passes.back().emplace_back(rest);
      taken.count = std::min({rest.count, room, first_row + reach - rest.row});
      room -= taken.count;
      rest.row += taken.count;
      rest.count -= taken.count;
      if (taken.causal) taken.end_key -= rest.count;
    }
  }
  return passes;
}

CachedAttention::Storing CachedAttention::storing_for(Rows input) const {
  const auto part_of = [this](int heads, int column, const Norm* norm) {
    if (norm == nullptr) return HeadPart{heads, column, kAbsent, 0};
    return HeadPart{heads, column, offset_in(spec_.constants, norm->gain), norm->epsilon};
  };
  const bool changes_queries = spec_.query_norm != nullptr || spec_.rope != nullptr || spec_.query_factors != nullptr;
  const int kv_heads = spec_.input == AttentionInput::q ? 0 : layout_.kv_heads;
  const int key_column = spec_.first_query_column() + spec_.query_heads * layout_.head_size;
  const int value_column = key_column + (spec_.input == AttentionInput::qk ? 0 : kv_heads * layout_.head_size);
  Storing storing{
      .first_head = first_head(),
      .stride = device_stride(input.buffer->columns()),
      .head_size = layout_.head_size,
      .turned_size = spec_.turned_size(),
      .query = part_of(changes_queries ? spec_.query_heads : 0, spec_.first_query_column(), spec_.query_norm),
      .key = part_of(kv_heads, key_column, spec_.key_norm),
      .value = part_of(kv_heads, value_column, spec_.value_norm)};
  if (const Rope* rope = spec_.rope) {
    storing.frequencies = offset_in(spec_.constants, rope->frequencies);
    storing.long_frequencies =
        rope->long_frequencies.empty() ? storing.frequencies : offset_in(spec_.constants, rope->long_frequencies);
    storing.amplitude = rope->amplitude;
  }
  return storing;
}

void CachedAttention::store(std::span<const SequenceRows> runs, Rows input) {
  const Storing storing = storing_for(input);
  if (storing.query.heads + storing.key.heads == 0) return;
  // A stretch for each block.
  std::vector<Stretch> stretches;
  for (const SequenceRows& run : runs) {
    for (int first = run.position, end = 0; first < run.position + run.count; first = end) {
      end = std::min(round_up(first + 1, kBlockTokens), run.position + run.count);
      stretches.push_back({&run, run.row + first - run.position, end - first, first, end, /*causal=*/true});
    }
  }
  for (const Pass& pass : passes_of(stretches, input.count, input.buffer->columns())) store_pass(pass, storing, input);
}

void CachedAttention::store_pass(const Pass& pass, Storing storing, Rows input) {
  const StepTable step(pass, store_, spec_.query_factors);
  const Range rows = MirroredBuffer::on_device(step.part_of(input), MirroredBuffer::Use::change);
  const Range table = tables_.send(step.words);
  const Range& constants = range_of(spec_.constants, table);
  const int heads = storing.query.heads + 2 * storing.key.heads;
  if (addressed_) {
    queue_.dispatch(shader(Dispatch::store_kv), {rows, table, constants}, storing, {step.entries(), heads});
    hold_blocks(pass);
    return;
  }
  for (const Stretch& stretch : pass) {
    queue_.dispatch(shader(Dispatch::store_kv), {rows, table, constants, layer_in(stretch, stretch.first_block())},
                    storing, {stretch.count, heads});
    storing.first_entry += stretch.count;
  }
}

// Of one row.
Bytes CachedAttention::partial_bytes(int segments) const {
  return sizeof(float) * spec_.query_heads * segments * (layout_.stored_head_size() + 4);
}

bool CachedAttention::is_watched(const Stretch& stretch) const {
  return stretch.run->watched && !watched_heads_.empty();
}

void CachedAttention::attend(std::span<const SequenceRows> runs, std::optional<int> cross_keys, Rows input,
                             Rows output) {
  std::vector<Stretch> stretches;
  int most_keys = 0;
  for (const SequenceRows& run : runs) {
    if (run.num_outputs == 0) continue;
    const int skipped = run.count - run.num_outputs;
    const int first_key = spec_.window > 0 ? std::max(0, run.position + skipped + 1 - spec_.window) : 0;
    const int end_key = cross_keys.value_or(run.position + run.count);
    stretches.push_back({&run, run.row + skipped, run.num_outputs, first_key, end_key, /*causal=*/!cross_keys});
    most_keys = std::max(most_keys, end_key);
  }
  if (stretches.empty()) return;
  const int segments = std::min(kMostSegments, divide_up(most_keys, kStripKeys));
  const bool watched = std::ranges::any_of(stretches, std::bind_front(&CachedAttention::is_watched, this));
  if (watched && !cross_keys) fail(Fault::internal, "the board's device shows only cross-attention to a watcher");
  const Bytes each_row = partial_bytes(segments) + (watched ? sizeof(float) * spec_.query_heads * most_keys : 0);
  if (each_row > kScratchBytes)
    reject("{} heads of {} are too many for the board", spec_.query_heads, layout_.head_size);
  const int columns = std::max(input.buffer->columns(), output.buffer->columns());
  for (const Pass& pass : passes_of(stretches, static_cast<int>(kScratchBytes / each_row), columns))
    attend_pass(pass, segments, input, output);
}

void CachedAttention::attend_pass(const Pass& pass, int segments, Rows input, Rows output) {
  StepTable step(pass, store_, spec_.query_factors);
  const int group = spec_.query_heads / layout_.kv_heads;
  const bool watched = std::ranges::any_of(pass, std::bind_front(&CachedAttention::is_watched, this));
  Attending attending{
      .first_tile = static_cast<int>(step.words.size()),
      .first_head = first_head(),
      .end_key = addressed_ ? std::numeric_limits<int>::max() : 0,
      .stride = device_stride(input.buffer->columns()),
      .query_column = spec_.first_query_column(),
      .head_size = layout_.head_size,
      .heads = spec_.query_heads,
      .group = group,
      .segments = segments,
      .window = spec_.window,
      .scale = spec_.scale,
      .first_score =
          watched ? static_cast<std::uint32_t>(step.entries() * partial_bytes(segments) / sizeof(float)) : kAbsent,
      .entries = step.entries()};
  int tiles = 0;
  int query = 0;
  std::uint64_t multiplications = 0;
  for (const Stretch& stretch : pass) {
    for (int left = stretch.count * group; left > 0; left -= kTileQueries, ++tiles) {
      const int count = std::min(left, kTileQueries);
      step.words.insert(step.words.end(), {static_cast<std::uint32_t>(query), static_cast<std::uint32_t>(count)});
      query += count;
    }
    multiplications += std::uint64_t{2} * stretch.count * (stretch.end_key - stretch.first_key) * spec_.query_heads *
                       layout_.head_size;
  }
  const std::uint32_t sinks = spec_.sinks != nullptr ? step.words.size() : kAbsent;
  for (int head = 0; spec_.sinks != nullptr && head < spec_.query_heads; ++head)
    step.words.push_back(std::bit_cast<std::uint32_t>(spec_.sinks[head]));

  const Range rows = MirroredBuffer::on_device(step.part_of(input), MirroredBuffer::Use::read);
  const Range results = MirroredBuffer::on_device(step.part_of(output), MirroredBuffer::Use::change);
  const Range table = tables_.send(step.words);
  // Without addresses this reaches no key, and leaves the empty partial results that each block then adds to.
  queue_.dispatch(shader(Dispatch::attend), {rows, table, queue_.scratch(), table}, attending,
                  {tiles, layout_.kv_heads, segments, multiplications});
  hold_blocks(pass);
  for (std::size_t index = 0; !addressed_ && index < pass.size(); ++index) {
    const int own_tiles = divide_up(pass[index].count * group, kTileQueries);
    attend_by_blocks(pass[index], own_tiles, attending, rows, table);
    attending.first_tile += 2 * own_tiles;
  }

  const struct {
    int segments, head_size, stored_size, input_stride, output_stride;
    std::uint32_t sinks;
    int gated;
  } merging{segments,
            layout_.head_size,
            layout_.stored_head_size(),
            attending.stride,
            device_stride(output.buffer->columns()),
            sinks,
            spec_.gated ? 1 : 0};
  queue_.dispatch({Dispatch::merge}, {rows, table, queue_.scratch(), results}, merging,
                  {step.entries(), spec_.query_heads});
  if (watched) show_weights(pass, attending);
}

void CachedAttention::attend_by_blocks(const Stretch& stretch, int tiles, Attending attending, const Range& input,
                                       const Range& table) {
  attending.resumes = 1;
  for (int block = stretch.first_block(); block < stretch.end_block(); ++block) {
    attending.first_key = block * kBlockTokens;
    attending.end_key = attending.first_key + kBlockTokens;
    attending.first_segment = attending.first_key / kStripKeys % kMostSegments;
    queue_.dispatch(shader(Dispatch::attend), {input, table, queue_.scratch(), layer_in(stretch, block)}, attending,
                    {tiles, layout_.kv_heads});
  }
}

void CachedAttention::show_weights(const Pass& pass, const Attending& attending) {
  const std::size_t keys = pass.front().end_key;
  const std::size_t head_floats = attending.entries * keys;
  std::vector<float> weights(keys);
  const auto show_head = [&](int head, const std::byte* scores) {
    for (const Stretch& stretch : pass) {
      for (int row = stretch.row; row < stretch.row + stretch.count; ++row, scores += keys * sizeof(float)) {
        if (!is_watched(stretch)) continue;
        std::memcpy(weights.data(), scores, keys * sizeof(float));
        to_softmax(weights);
        spec_.watcher(row, head, weights);
      }
    }
  };
  for (const int head : watched_heads_) {
    queue_.download(queue_.scratch().part((attending.first_score + head * head_floats) * sizeof(float),
                                          head_floats * sizeof(float)),
                    std::bind_front(show_head, head));
  }
  queue_.wait_for_downloads();
}

}  // namespace quire::accel::board
