#include <algorithm>
#include <limits>

#include "accel/board/attention/plain_attention.h"
#include "accel/board/attention/resident_cross.h"
#include "accel/board/board_backend.h"
#include "accel/board/sizes.h"
#include "accel/cpu/host_kv_store.h"

namespace quire::accel::board {
namespace {

// The KV pool is on the host, and so is attention over it. Fetching its input is what submits the layers before it.
class HostAttentionBackend final : public BoardBackend {
 public:
  using BoardBackend::BoardBackend;

  std::unique_ptr<KvStore> make_kv_store(const execution::KvLayout& layout) override {
    return std::make_unique<cpu::HostKvStore>(layout);
  }
  void reserve_cross(const execution::KvLayout& layout, int keys) override {
    cross_.reserve(layout, keys, cross_slots(options_, layout));
  }

  void self_attention(const AttentionSpec& spec, std::span<const SequenceRows> runs, Rows qkv, Rows output) override {
    const HostRows input = read(qkv);
    const HostRows results = overwrite(output);
    if (!options_.plain_attention) return paged_.self_attention(spec, runs, input, results);
    std::vector<SequenceRows> only_stored(runs.begin(), runs.end());
    for (SequenceRows& run : only_stored) run.num_outputs = 0;
    paged_.self_attention(spec, only_stored, input, results);
    attend_plainly(spec, runs, std::nullopt, math(), input, results);
  }

  void store_cross(const CacheLayer& cache, BlockTable blocks, int position, Rows kv) override {
    if (attends_on_device(cache)) cross_.store(cache, blocks, position, kv);
    paged_.store(cache, blocks, position, read(kv), kv.count);
  }

  void cross_attention(const AttentionSpec& spec, std::span<const SequenceRows> runs, int keys, Rows queries,
                       Rows output) override {
    const bool on_device = attends_on_device(spec.cache);
    // A watcher's weights always come from the host, and the device has no block table.
    const auto needs_host = [](const SequenceRows& run) { return run.watched || run.rearranged; };
    if (!on_device || std::ranges::any_of(runs, needs_host)) {
      const HostRows input = read(queries);
      if (options_.plain_attention) {
        attend_plainly(spec, runs, keys, math(), input, overwrite(output));
      } else {
        paged_.cross_attention(spec, runs, keys, input, overwrite(output));
      }
    }
    if (!on_device) return;
    for (const SequenceRows& run : runs) {
      if (!run.rearranged) cross_.attend(spec, run, keys, queries, output);
    }
  }

 private:
  bool attends_on_device(const CacheLayer& cache) const {
    return cache.layer < std::numeric_limits<std::uint32_t>::digits &&
           (options_.cross_attention_mask >> cache.layer & 1) != 0;
  }

  const BoardOptions& options_ = board().options;
  cpu::PagedAttention& paged_ = board().paged;
  ResidentCross cross_{queue(), math()};
};

}  // namespace

std::unique_ptr<Backend> make_host_attention_backend(std::shared_ptr<OpenBoard> board, execution::Precision precision) {
  return std::make_unique<HostAttentionBackend>(std::move(board), precision);
}

}  // namespace quire::accel::board
