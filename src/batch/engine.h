#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <limits>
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
  Runner* runner;
  BlockStores stores{};
  int context = std::numeric_limits<int>::max();  // most tokens in one sequence
};

struct EngineOptions {
  std::optional<Bytes> kv_budget;  // empty: no cap
  Bytes prefix_cache = kGiB;
  int max_queue = 256;
};

struct Snapshot {
  struct Model {
    std::string name;
    Bytes block_bytes = 0;
    Bytes active_bytes = 0;
    Bytes cached_bytes = 0;
    std::uint64_t preemptions = 0;
    std::uint64_t drafted_tokens = 0;
    std::uint64_t accepted_tokens = 0;
  };
  std::optional<Bytes> budget;
  Bytes active_bytes = 0;
  Bytes cached_bytes = 0;
  bool draining = false;  // accepted requests hold more than a budget that has shrunk
  int requests_running = 0;
  int requests_waiting = 0;
  std::vector<Model> models;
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
  virtual int longest_sequence(int model) const = 0;
  virtual std::optional<Bytes> budget() const = 0;
  // From arrival to the admission of its first group.
  virtual std::optional<std::chrono::duration<double>> queue_time() const = 0;
};

// Runs plan, run, commit on its own thread. No call waits for a step, except stop().
class Engine {
 public:
  using StepObserver = std::function<void(int model, std::chrono::duration<double> elapsed)>;

  Engine(std::vector<EngineModel> models, const EngineOptions& options);
  ~Engine();

  // Throws `busy` when max_queue requests are waiting. Different tenants share no cached blocks.
  std::shared_ptr<Request> open_request(int tenant = 0);
  // The longest sequence that fits the model's context and, alone, the present budget.
  int longest_sequence(int model) const;
  void set_budget(std::optional<Bytes> budget);
  Snapshot snapshot() const;
  // The observer runs on the engine's thread.
  void observe_steps(StepObserver observer);
  // Fails every unfinished group as `unavailable` and joins the thread.
  void stop();

 private:
  class Loop;
  std::shared_ptr<Loop> loop_;
};

}  // namespace quire::batch
