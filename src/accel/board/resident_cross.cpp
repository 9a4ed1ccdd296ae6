#include "accel/board/resident_cross.h"

#include <algorithm>

#include "accel/board/mirrored_buffer.h"
#include "accel/board/plain_attention.h"
#include "base/error.h"

namespace quire::accel::board {
namespace {

int kv_columns(const execution::KvLayout& layout) { return 2 * layout.kv_heads * layout.head_size; }

}  // namespace

void ResidentCross::reserve(const execution::KvLayout& layout, int keys, int slots) {
  for (int slot = 0; slot < slots; ++slot) {
    slots_.push_back({queue_.allocate(cross_bytes(layout, keys)), keys, kv_columns(layout)});
  }
}

ResidentCross::Slot& ResidentCross::slot_for(const CacheLayer& cache, const std::byte* window, int keys) {
  Slot* chosen = nullptr;
  for (Slot& slot : slots_) {
    const bool fits = slot.columns == kv_columns(cache.layout) && slot.keys >= keys;
    if (slot.window == window && slot.layer == cache.layer) {
      if (fits) {
        slot.last_use = ++uses_;
        return slot;
      }
      slot.window = nullptr;
    }
    if (fits && (chosen == nullptr || slot.last_use < chosen->last_use)) chosen = &slot;
  }
  if (chosen == nullptr) fail(Fault::internal, "the board has no room reserved for this model's cross-attention");
  *chosen = {chosen->halves, chosen->keys, chosen->columns, window, cache.layer, 0, ++uses_};
  return *chosen;
}

void ResidentCross::append(Slot& slot, const Range& floats, int rows, int stride) {
  const int pairs = slot.columns / 2;
  queue_.dispatch(Dispatch::pack_halves, {floats, slot.halves}, std::array{pairs, stride / 2, slot.filled * pairs},
                  {rows});
  slot.filled += rows;
}

void ResidentCross::store(const CacheLayer& cache, std::span<std::byte* const> blocks, int position, Rows kv) {
  Slot& slot = slot_for(cache, blocks.front(), position + kv.count);
  slot.filled = std::min(slot.filled, position);
  if (slot.filled < position) return;
  append(slot, MirroredBuffer::on_device(kv, MirroredBuffer::Use::read), kv.count, device_stride(kv.buffer->columns()));
}

void ResidentCross::refill(Slot& slot, const CacheLayer& cache, std::span<std::byte* const> blocks, int keys) {
  const Bytes pitch = slot.columns * sizeof(float);
  const int most = static_cast<int>(std::min(kScratchBytes, kStagingBytes) / pitch);
  while (slot.filled < keys) {
    const int rows = std::min(most, keys - slot.filled);
    const Range floats = queue_.scratch().part(0, rows * pitch);
    const HostRows staged{reinterpret_cast<float*>(queue_.upload(floats)), slot.columns};
    for (int row = 0; row < rows; ++row) {
      for (int head = 0; head < cache.layout.kv_heads; ++head) {
        float* key = staged[row] + head * cache.layout.head_size;
        read_cached(cache, blocks, slot.filled + row, head, math_, key, key + slot.columns / 2);
      }
    }
    append(slot, floats, rows, slot.columns);
  }
}

void ResidentCross::attend(const AttentionSpec& spec, const CacheRun& run, int keys, Rows queries, Rows output) {
  Slot& slot = slot_for(spec.cache, run.blocks.front(), keys);
  refill(slot, spec.cache, run.blocks, keys);
  const int first = run.row + run.count - run.attended;
  const execution::KvLayout& layout = spec.cache.layout;
  record_attention(queue_, {slot.halves, keys, slot.columns, 0, layout.kv_heads, layout.head_size, /*halves=*/true},
                   spec.scale, {queries.buffer, queries.first + first, run.attended},
                   {output.buffer, output.first + first, run.attended});
}

}  // namespace quire::accel::board
