#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "batch/engine.h"
#include "batch/group.h"
#include "batch/group_blocks.h"
#include "batch/step_planner.h"

namespace quire::batch {

// What the engine does next, in this order.
struct Plan {
  // Out of the scheduler, with their blocks back in the pool.
  struct Ended {
    std::unique_ptr<Group> group;
    Ending ending;
  };
  std::vector<Client*> admitted;
  std::vector<Ended> ended;
  std::vector<BlockCopy> copies;
  bool has_step = false;
  Step step;
};

// Decides which groups hold blocks: admission, growth, preemption and endings. It has no thread and no clock, and
// never calls a policy or reads a block. While a step runs, only add, cancel, set_budget and the const members may
// be called.
class Scheduler {
 public:
  Scheduler(std::vector<EngineModel> models, const EngineOptions& options);

  // Throws when the group is malformed, or could not run alone within `budget`.
  void check(const Work& work, std::optional<Bytes> budget) const;
  int longest_sequence(int model, std::optional<Bytes> budget) const;

  void add(Work work, std::shared_ptr<Client> client);
  void cancel(Client& client);
  void set_budget(std::optional<Bytes> budget) { blocks_.set_budget(budget); }

  void plan(Plan& plan);
  // Counts the step as computed. Each of its groups that now awaits a decision must follow one, or end, before plan().
  void commit(const Step& step, double seconds);
  void follow(Group& group, const Decision& decision);
  void fail_group(Group& group, const Error& error);
  void fail_all(const Error& error);

  // All but the waiting requests and the failure, which only the engine knows.
  Snapshot snapshot() const;
  int running_clients() const { return running_clients_; }
  const BlockPool& pool() const { return blocks_.pool(); }

 private:
  std::unique_ptr<Group> stop_running(Group& group);
  void end(std::unique_ptr<Group> group, Ending ending);
  template <typename Predicate>
  void end_where(Predicate predicate, const Ending& ending);
  bool preempt_newest();
  bool reserve_or_fail(Group& group);
  bool grow_running();
  void admit_waiting(std::vector<Client*>& admitted);

  std::vector<EngineModel> models_;
  GroupBlocks blocks_;
  StepPlanner planner_;
  std::deque<std::unique_ptr<Group>> waiting_;  // the next to be admitted first
  Groups running_;                              // in order of admission
  std::vector<Plan::Ended> ended_;
  std::vector<BlockCopy> copies_;
  std::vector<std::uint64_t> preemptions_;
  int running_clients_ = 0;
  bool has_cancellations_ = false;
};

}  // namespace quire::batch
