#pragma once

#include <compare>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "batch/block_manager.h"
#include "batch/draft_planner.h"
#include "batch/engine.h"
#include "batch/group.h"
#include "batch/step_planner.h"

namespace quire::batch {

// What the engine does next, in this order.
struct Plan {
  // Out of the scheduler, with their blocks back in the pool.
  struct Ended {
    std::unique_ptr<Group> group;
    Ending ending;
  };
  std::vector<RequestState*> admitted;
  std::vector<Ended> ended;
  std::vector<BlockCopy> copies;
  bool has_step = false;
  Step step;
};

// Continuous batching over a paged KV cache. The scheduler decides which groups hold blocks: admission, growth,
// preemption and endings. The StepPlanner then chooses what they compute.
//
// It has no thread and no clock, and never calls a policy or reads a block. While a step runs, only add, cancel,
// the setters, transfers and the const members may be called.
//
// A group's priority is (its index among its request's running groups, its request's turn), smallest first. So every
// request's first group comes before any request's second. A group that fits is admitted even ahead of a waiter of
// higher priority that does not (backfilling), and is preempted once removing such groups would let that waiter start.
// So nobody starves, and nothing that fits stands behind what does not. The groups of spare requests stand outside this
// order: they are cancelled whenever there is any other group.
class Scheduler {
 public:
  // With a `disk`, somebody must carry out the transfers().
  Scheduler(std::vector<EngineModel> models, const EngineOptions& options, const BlockIndex* disk = nullptr);

  void add_model(int index, EngineModel model);
  // Does nothing while the model has groups, and then gives back a part of its blocks. True once it is gone.
  bool try_remove_model(int index);
  const EngineModel& model(int index) const;

  // Throws when the group is malformed, or could not run alone within `budget`.
  void check(const Work& work, std::optional<Bytes> budget) const;
  int longest_sequence(int index, std::optional<Bytes> budget) const;
  // Null if it has none.
  const ModelBounds* bounds_of(int model) const;

  void add(Work work, std::shared_ptr<RequestState> request);
  void cancel(RequestState& request);
  void set_budget(std::optional<Bytes> budget, std::map<int, ModelBounds> bounds = {});
  void set_contended(bool contended) { planner_.set_contended(contended); }
  Transfers& transfers() { return blocks_.transfers(); }

  void plan(Plan& plan);
  // Counts the step as computed. Each of its groups that now awaits a decision must apply one, or end, before plan().
  void commit(const Step& step, double seconds);
  void apply_decision(Group& group, const Decision& decision);
  void fail_group(Group& group, const Error& error);
  void fail_all(const Error& error);

  // All but the waiting requests, the disk and the failure, which only the engine knows.
  Snapshot snapshot() const;
  int running_requests() const { return running_requests_; }
  // Whether any group, running or waiting, is not spare.
  bool has_needed_work() const;
  // For tests of the rules above: whether some request's next group could be given its blocks now.
  bool a_waiter_fits() const;
  const BlockPool& pool() const { return blocks_.pool(); }

 private:
  // The smallest value is the highest priority.
  struct Priority {
    int groups_ahead;  // of the same request
    std::uint64_t turn;
    auto operator<=>(const Priority&) const = default;
  };
  struct Prioritised {
    Priority priority;
    Group* group;
  };

  static Priority priority_of_next_group(const RequestState& request);
  void send_to_back(RequestState& request);
  std::unique_ptr<Group> stop_running(Group& group);
  void end(std::unique_ptr<Group> group, Ending ending);
  template <typename Predicate>
  void end_where(Predicate predicate, const Ending& ending);

  void cancel_spare_work();
  std::vector<Prioritised> running_by_priority() const;
  void send_to_wait(Group& group);
  void preempt(Group& group);
  bool is_above_ceiling(const Group& group) const;
  void settle_running();
  bool can_preempt() const;
  void preempt_lowest_priority();
  bool fits(const Group& group, Bytes set_aside = 0) const;
  bool reserve_or_fail(Group& group);
  bool grow_running();
  bool fits_without_lower_priorities(const Prioritised& waiter, std::span<const Prioritised> running) const;
  bool preempt_for(const Prioritised& waiter, std::span<const Prioritised> running);
  void add_guesses(Step& step);
  void add_snapshots(Step& step);
  void settle_guesses(Group& group, int accepted);
  void admit(Group& group);
  void admit_waiting(std::vector<RequestState*>& admitted);

  std::vector<EngineModel> models_;  // one that is not there has no runner
  std::map<int, ModelBounds> bounds_;
  BlockManager blocks_;
  StepPlanner planner_;
  // Each request's groups, the next to be admitted first. No queue is empty.
  std::unordered_map<RequestState*, std::deque<std::unique_ptr<Group>>> waiting_;
  Groups running_;  // in order of admission
  std::vector<Plan::Ended> ended_;
  std::vector<BlockCopy> copies_;
  struct ModelRecord {
    DraftPlanner draft_planner;
    std::uint64_t restored_tokens = 0;
    std::uint64_t preemptions = 0;
    std::uint64_t drafted_tokens = 0;
    std::uint64_t accepted_tokens = 0;
  };
  std::vector<ModelRecord> records_;  // [model]
  std::uint64_t last_turn_ = 0;
  int running_requests_ = 0;
  bool has_cancellations_ = false;
};

}  // namespace quire::batch
