#include "accel/board/attention/resident_cross.h"

#include <algorithm>

#include "accel/board/attention/dense_attention.h"
#include "accel/board/attention/plain_attention.h"
#include "accel/board/device/mirrored_buffer.h"
#include "accel/cpu/host_kv_store.h"
#include "base/error.h"

namespace quire::accel::board {
namespace {

int kv_columns(const execution::KvLayout& layout) { return 2 * layout.kv_heads * layout.head_size; }

const std::byte* first_block(const CacheLayer& cache, BlockTable blocks) {
  return cpu::HostKvStore::of(*cache.store).address(blocks.front());
}

}  // namespace

void ResidentCross::reserve(const execution::KvLayout& layout, int keys, int slots) {
  for (int slot = 0; slot < slots; ++slot) {
    slots_.push_back({queue_.allocate(cross_bytes(layout, keys)), keys, kv_columns(layout)});
  }
}

ResidentCross::Slot& ResidentCross::slot_for(const CacheLayer& cache, const std::byte* window, int keys) {
  Slot* chosen = nullptr;
  for (Slot& slot : slots_) {
    const bool fits = slot.columns == kv_columns(cache.layout()) && slot.keys >= keys;
    if (slot.window == window && slot.layer == cache.layer) {
      if (fits) {
        ++uses_;
        slot.last_use = uses_;
        return slot;
      }
      slot.window = nullptr;
    }
    if (fits && (chosen == nullptr || slot.last_use < chosen->last_use)) chosen = &slot;
  }
  if (chosen == nullptr) fail(Fault::internal, "the board has no room reserved for this model's cross-attention");
  chosen->window = window;
  chosen->layer = cache.layer;
  chosen->filled = 0;
  ++uses_;
  chosen->last_use = uses_;
  return *chosen;
}

void ResidentCross::append(Slot& slot, const Range& floats, int rows, int stride) {
  const int pairs = slot.columns / 2;
  queue_.dispatch({Dispatch::pack_halves}, {floats, slot.halves}, std::array{pairs, stride / 2, slot.filled * pairs},
                  {rows});
  slot.filled += rows;
}

void ResidentCross::store(const CacheLayer& cache, BlockTable blocks, int position, Rows kv) {
  Slot& slot = slot_for(cache, first_block(cache, blocks), position + kv.count);
  slot.filled = std::min(slot.filled, position);
  if (slot.filled < position) return;
  append(slot, MirroredBuffer::on_device(kv, MirroredBuffer::Use::read), kv.count, device_stride(kv.buffer->columns()));
}

void ResidentCross::refill(Slot& slot, const CacheLayer& cache, BlockTable blocks, int keys) {
  const Bytes pitch = slot.columns * sizeof(float);
  const int most = static_cast<int>(std::min(kScratchBytes, kStagingBytes) / pitch);
  while (slot.filled < keys) {
    const int rows = std::min(most, keys - slot.filled);
    const Range floats = queue_.scratch().part(0, rows * pitch);
    const HostRows staged{reinterpret_cast<float*>(queue_.upload(floats)), slot.columns};
    for (int row = 0; row < rows; ++row) {
      for (int head = 0; head < cache.layout().kv_heads; ++head) {
        float* key = staged[row] + head * cache.layout().head_size;
        read_cached(cache, blocks, slot.filled + row, head, math_, key, key + slot.columns / 2);
      }
    }
    append(slot, floats, rows, slot.columns);
  }
}

void ResidentCross::attend(const AttentionSpec& spec, const SequenceRows& run, int keys, Rows queries, Rows output) {
  Slot& slot = slot_for(spec.cache, first_block(spec.cache, run.block_table), keys);
  refill(slot, spec.cache, run.block_table, keys);
  const int first = run.row + run.count - run.num_outputs;
  const execution::KvLayout& layout = spec.cache.layout();
  record_attention(queue_, {slot.halves, keys, slot.columns, 0, layout.kv_heads, layout.head_size, /*halves=*/true},
                   spec.scale, {queries.buffer, queries.first + first, run.num_outputs},
                   {output.buffer, output.first + first, run.num_outputs});
}

}  // namespace quire::accel::board
