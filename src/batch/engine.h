#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "batch/work.h"
#include "execution/cache_shape.h"

namespace quire::batch {

// What the scheduler must know of a kind of model. The defaults describe a causal language model.
struct ModelTraits {
  execution::CacheShape cache;
  int max_step_tokens = 0;  // 0 without a decoder
  int encoder_stages = 0;   // points at which the encoder can pause; 0 without one
  // Whether a group grows a block at a time, and may be preempted and recomputed from its tokens. If not, it holds the
  // blocks for `max_length` from its admission to its ending, which beams require.
  bool preemptible = true;
  // Whether K/V depends on the tokens alone, so that the prefix cache applies.
  bool shares_prefixes = true;
  // Whether somebody waits for each token, so that other work must keep its steps short.
  bool streams = true;
  bool has_draft_model = false;
  // A sequence that grows beyond this has other K/V at every position, and so is computed again.
  int longest_short_sequence = std::numeric_limits<int>::max();

  bool is_long(int tokens) const { return tokens > longest_short_sequence; }
};

// [kind]; null for a kind that the model does not have.
using BlockStores = std::array<execution::BlockStore*, execution::kBlockKinds.size()>;

struct EngineModel {
  std::string name;
  ModelTraits traits;
  Runner* runner = nullptr;
  BlockStores stores{};
  int context = std::numeric_limits<int>::max();  // most tokens in one sequence
  std::string identity;  // differs whenever the bits of its K/V might, from one process to the next
};

struct DiskCacheOptions {
  std::string folder;  // empty: nothing is kept on disk
  Bytes limit = 8 * kGiB;
  std::vector<std::string> tenants;  // what stands for each tenant from one process to the next
};

struct EngineOptions {
  std::optional<Bytes> kv_budget;  // empty: no cap
  Bytes prefix_cache = kGiB;
  int max_queue = 256;
  DiskCacheOptions disk_cache;
};

// Where models come and go, the budget follows them, and these bound one model's groups.
struct ModelBounds {
  // The budget under which its requests are accepted: what the pool would have if other models made way.
  std::optional<Bytes> reach;
  // What a group may hold while they have not. A larger one waits, and holds nothing.
  std::optional<Bytes> ceiling;
};

struct Snapshot {
  struct Model {
    int index = 0;
    std::string name;
    Bytes block_bytes = 0;
    Bytes active_bytes = 0;
    Bytes cached_bytes = 0;
    Bytes largest_group = 0;            // what it needs for its next step, running or not
    std::uint64_t restored_tokens = 0;  // from disk
    std::uint64_t preemptions = 0;
    std::uint64_t drafted_tokens = 0;
    std::uint64_t accepted_tokens = 0;
  };
  std::optional<Bytes> budget;
  Bytes active_bytes = 0;
  Bytes cached_bytes = 0;
  Bytes disk_bytes = 0;
  bool draining = false;  // accepted requests hold more than a budget that has shrunk
  int requests_running = 0;
  int requests_waiting = 0;
  std::vector<Model> models;           // those that the engine has now
  std::optional<std::string> failure;  // set for good once a device is lost
};

// One client request, from its arrival until the last owner lets go. It counts as waiting whenever none of its groups
// is running. Safe from any thread.
class Request {
 public:
  virtual ~Request() = default;
  // All or nothing. Throws `invalid`, with the figures, when a group could never fit, and `unavailable` after stop().
  virtual void submit(std::vector<Work> groups) = 0;
  // Its groups, and any that it submits later, end as `cancelled` within a step.
  virtual void cancel() = 0;
  virtual bool cancelled() const = 0;
  // The longest sequence that fits the model's context and, alone, the budget under which the request was accepted.
  // For a model with bounds, that is its reach at the first call of this or of submit().
  virtual int longest_sequence(int model) const = 0;
  virtual std::optional<Bytes> budget() const = 0;
  // For a request that has submitted nothing, and starts over.
  virtual void forget_reach() = 0;
  // From arrival to the admission of its first group.
  virtual std::optional<std::chrono::duration<double>> queue_time() const = 0;
};

// Runs plan, run, commit on its own thread. No call waits for a step, except those that say so.
class Engine {
 public:
  using StepObserver = std::function<void(int model, std::chrono::duration<double> elapsed)>;

  // The models are numbered from 0.
  Engine(std::vector<EngineModel> models, const EngineOptions& options);
  ~Engine();

  // Both wait for the end of a step, and do nothing after stop().
  void add_model(int index, EngineModel model);
  // Waits for the model's groups to end too, and for its blocks to reach the disk. If it returns true, the model's
  // runner may be destroyed.
  bool remove_model(int index);

  // Throws `busy` when max_queue requests are waiting. Different tenants share no cached blocks.
  std::shared_ptr<Request> open_request(int tenant = 0);
  // The same, but never refused: for a later part of what was accepted, where something else bounds how many there are.
  std::shared_ptr<Request> open_continuation();
  // For work that may be left undone, and so must cost others nothing. Null while the engine has any other work, and
  // cancelled as soon as some comes. Spare groups run one at a time, and count as neither running nor waiting.
  std::shared_ptr<Request> open_spare_request();
  // A lone group may overdraw the budget, as far as its model's ceiling if it has one.
  void set_budget(std::optional<Bytes> budget, std::map<int, ModelBounds> bounds = {});
  // Says that other work shares the processors for a while, so that steps take longer than they would.
  void set_contended(bool contended);
  Snapshot snapshot() const;
  // The observer runs on the engine's thread.
  void observe_steps(StepObserver observer);
  // Fails every unfinished group as `unavailable`, joins the thread, and waits for the disk.
  void stop();

 private:
  class Loop;
  std::shared_ptr<Loop> loop_;
};

}  // namespace quire::batch
