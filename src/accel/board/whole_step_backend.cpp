#include <algorithm>

#include "accel/board/attention/cached_attention.h"
#include "accel/board/board_backend.h"
#include "accel/board/step/resident_head.h"
#include "accel/board/step/row_maps.h"

namespace quire::accel::board {
namespace {

// A sequence that decodes has its own token in a step, and up to 15 guesses.
constexpr int kMostDecodingRows = 16;

// The KV pool is on the device, and no operation of a decoder waits for the one before it.
class WholeStepBackend final : public BoardBackend {
 public:
  using BoardBackend::BoardBackend;

  bool keeps_whole_steps() const override { return true; }
  std::unique_ptr<KvStore> make_kv_store(const execution::KvLayout& layout) override {
    return std::make_unique<DeviceKvStore>(layout, queue());
  }
  std::unique_ptr<Constants> keep(std::span<const Constant> constants) override {
    return std::make_unique<ResidentConstants>(queue(), constants);
  }
  std::unique_ptr<DeviceHead> make_head(const HeadSpec& spec) override {
    return std::make_unique<ResidentHead>(spec, queue(), tables_, threads());
  }

  void map_rows(const RowMap& map, Rows input, Rows output) override { record_row_map(queue(), map, input, output); }

  void add_weights(const Linear& table, std::span<const int> outputs, Rows output) override {
    static_cast<const ResidentLinear&>(table).record_gather(queue(), tables_.send({outputs.begin(), outputs.end()}),
                                                            output, /*adds=*/true);
  }

  void self_attention(const AttentionSpec& spec, std::span<const SequenceRows> runs, Rows qkv, Rows output) override {
    const auto decodes = [](const SequenceRows& run) { return run.count <= kMostDecodingRows; };
    if (std::ranges::all_of(runs, decodes)) queue().keep_whole();
    CachedAttention attention(queue(), tables_, spec);
    attention.store(runs, qkv);
    attention.attend(runs, std::nullopt, qkv, output);
  }

  void store_cross(const CacheLayer& cache, BlockTable blocks, int position, Rows kv) override {
    const AttentionSpec spec{.cache = cache, .query_heads = 0};
    const SequenceRows run{.row = 0, .count = kv.count, .position = position, .block_table = blocks};
    CachedAttention(queue(), tables_, spec).store({&run, 1}, kv);
  }

  void cross_attention(const AttentionSpec& spec, std::span<const SequenceRows> runs, int keys, Rows queries,
                       Rows output) override {
    CachedAttention(queue(), tables_, spec).attend(runs, keys, queries, output);
  }

 private:
  Tables& tables_ = *board().tables;
};

}  // namespace

std::unique_ptr<Backend> make_whole_step_backend(std::shared_ptr<OpenBoard> board, execution::Precision precision) {
  return std::make_unique<WholeStepBackend>(std::move(board), precision);
}

}  // namespace quire::accel::board
