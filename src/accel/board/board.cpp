#include "accel/board/board.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "accel/board/mirrored_buffer.h"
#include "accel/board/plain_attention.h"
#include "accel/board/resident_cross.h"
#include "accel/board/resident_linear.h"
#include "accel/cpu/host_kv_store.h"
#include "accel/cpu/packed_attention.h"
#include "accel/cpu/paged_attention.h"
#include "base/error.h"

namespace quire::accel::board {
namespace {

// What the backends of all models have in common.
struct OpenBoard {
  explicit OpenBoard(const BackendOptions& backend)
      : options(backend.board),
        workers(cpu::kernels_for(backend.chosen_isa()), backend.chosen_threads()),
        paged(workers),
        queue(options) {
    spdlog::info("the board is {}{}", queue.device().name(),
                 queue.device().runs_in_software() ? ", which runs in software: --backend cpu is much faster" : "");
  }

  BoardOptions options;
  cpu::Workers workers;
  cpu::PagedAttention paged;
  Queue queue;
};

// Linear layers and the attention of Whisper's encoder are recorded for the device. Attention over the paged pool or
// over packed texts runs on the host, and fetching its input is what submits them.
class BoardBackend : public Backend {
 public:
  explicit BoardBackend(std::shared_ptr<OpenBoard> board) : board_(std::move(board)) {}

  ThreadPool& threads() override { return workers_.pool; }
  const VectorMath& math() const override { return workers_.math; }
  execution::Precision precision() const override { return execution::Precision::fp16; }
  std::unique_ptr<Backend> for_model(execution::Precision wanted, Bytes /*weight_bytes*/) override {
    if (wanted != precision()) fail(Fault::usage, "the board keeps its weights in fp16, not {}", name_of(wanted));
    return std::make_unique<BoardBackend>(board_);
  }
  std::unique_ptr<KvStore> make_kv_store(const execution::KvLayout& layout) override {
    return std::make_unique<cpu::HostKvStore>(layout);
  }
  std::optional<DeviceUsage> device_usage() const override { return queue_.usage(); }

  std::unique_ptr<Buffer> allocate(int rows, int columns) override {
    return std::make_unique<MirroredBuffer>(queue_, rows, columns);
  }
  std::unique_ptr<Linear> pack(const LinearSpec& spec) override {
    return std::make_unique<ResidentLinear>(spec, queue_, workers_);
  }
  std::unique_ptr<EncoderAttention> make_encoder_attention(int rows, int heads, int head_size) override {
    return board::make_encoder_attention(queue_, rows, heads, head_size);
  }
  void reserve_cross(const execution::KvLayout& layout, int keys) override {
    cross_.reserve(layout, keys, cross_slots(options_, layout));
  }

  HostRows read(Rows rows) override { return MirroredBuffer::on_host(rows, MirroredBuffer::Use::read); }
  HostRows write(Rows rows) override { return MirroredBuffer::on_host(rows, MirroredBuffer::Use::change); }
  HostRows overwrite(Rows rows) override { return MirroredBuffer::on_host(rows, MirroredBuffer::Use::replace); }
  void finish() override { queue_.submit(); }

  void linear(const Linear& linear, Rows input, Rows output, const Linear* /*next*/) override {
    static_cast<const ResidentLinear&>(linear).record(queue_, input, output, options_.separate_qkv);
  }

  bool runs_experts() const override { return false; }
  void grouped_linear(std::span<const RowGroup> /*groups*/, std::span<const int> /*sources*/, Rows /*input*/,
                      Rows /*output*/) override {
    fail(Fault::internal, "the board runs no experts");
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

  void packed_attention(int heads, std::span<const PackedText> texts, Rows qkv, Rows output) override {
    const HostRows input = read(qkv);
    cpu::attend_within_texts(workers_, heads, output.buffer->columns(), texts, input, overwrite(output));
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

  const std::shared_ptr<OpenBoard> board_;
  const BoardOptions& options_ = board_->options;
  cpu::Workers& workers_ = board_->workers;
  cpu::PagedAttention& paged_ = board_->paged;
  Queue& queue_ = board_->queue;
  ResidentCross cross_{queue_, workers_.math};
};

}  // namespace

std::unique_ptr<Backend> open(const BackendOptions& options) {
  return std::make_unique<BoardBackend>(std::make_shared<OpenBoard>(options));
}

bool shares_host_memory(const BoardOptions& options) {
  try {
    return Instance(/*debug=*/false).choose(options.device).properties.deviceType !=
           VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  } catch (const Error&) {
    // An estimate for a board that is not here. Opening the backend reports the cause.
    return true;
  }
}

}  // namespace quire::accel::board
