#include "batch/scheduler.h"

#include <algorithm>
#include <limits>

namespace quire::batch {
namespace {

std::vector<ModelShape> shapes_of(const std::vector<EngineModel>& models) {
  std::vector<ModelShape> shapes;
  shapes.reserve(models.size());
  for (const EngineModel& model : models) shapes.push_back(model.shape);
  return shapes;
}

bool is_text(const std::unique_ptr<Group>& group) { return !group->is_window(); }

bool has_none_running(const std::unique_ptr<Group>& group) { return group->client->running_groups == 0; }

void count_cached(Group& group, int tokens) {
  if (!group.generating && !group.preempted) group.cached_tokens += tokens;
}

}  // namespace

Scheduler::Scheduler(std::vector<EngineModel> models, const EngineOptions& options)
    : models_(std::move(models)),
      blocks_(shapes_of(models_), options),
      planner_(models_.size()),
      preemptions_(models_.size()) {}

void Scheduler::check(const Work& work, std::optional<Bytes> budget) const {
  const auto& [name, shape, runner] = models_.at(work.model);
  if (work.prompt.empty() || std::ssize(work.prompt) > work.max_length || work.width < 1 ||
      (work.width > 1 && shape.cross_blocks == 0)) {
    fail(Fault::internal, "{} cannot run a prompt of {} tokens with a most of {} and a width of {}", name,
         work.prompt.size(), work.max_length, work.width);
  }
  const Bytes needed = group_bytes(shape, work.width, work.max_length);
  if (!budget || needed <= *budget) return;
  if (shape.cross_blocks > 0) {
    reject("a window of audio with a beam size of {} needs {} of KV cache in {}, and the whole KV budget is {}",
           work.width, format_bytes(needed), name, format_bytes(*budget));
  }
  reject("{} tokens need {} of KV cache in {}, and the whole KV budget is {}, which holds {} tokens", work.max_length,
         format_bytes(needed), name, format_bytes(*budget), longest_sequence(work.model, budget));
}

int Scheduler::longest_sequence(int model, std::optional<Bytes> budget) const {
  constexpr Bytes kMostBlocks = std::numeric_limits<int>::max() / kBlockTokens;
  const ModelShape& shape = models_.at(model).shape;
  const Bytes blocks = budget ? std::min(*budget / shape.block_bytes, kMostBlocks) : kMostBlocks;
  return std::max(0, static_cast<int>(blocks) - shape.cross_blocks) * kBlockTokens;
}

void Scheduler::add(Work work, std::shared_ptr<Client> client) {
  has_cancellations_ |= client->gave_up;
  const ModelShape& shape = models_[work.model].shape;
  waiting_.push_back(std::make_unique<Group>(std::move(work), shape, std::move(client)));
}

void Scheduler::cancel(Client& client) { client.gave_up = has_cancellations_ = true; }

std::unique_ptr<Group> Scheduler::stop_running(Group& group) {
  blocks_.release(group);
  if (--group.client->running_groups == 0) --running_clients_;
  const auto place = std::ranges::find(running_, &group, &std::unique_ptr<Group>::get);
  std::unique_ptr<Group> stopped = std::move(*place);
  running_.erase(place);
  return stopped;
}

void Scheduler::end(std::unique_ptr<Group> group, Ending ending) {
  // A copy that is still due must not land in a block that has gone to another group.
  std::erase_if(copies_, [&](const BlockCopy& copy) { return copy.owner == group.get(); });
  ending.cached_tokens = group->cached_tokens;
  ended_.push_back({std::move(group), std::move(ending)});
}

template <typename Predicate>
void Scheduler::end_where(Predicate predicate, const Ending& ending) {
  for (std::size_t index = running_.size(); index-- > 0;) {
    if (predicate(*running_[index])) end(stop_running(*running_[index]), ending);
  }
  for (std::unique_ptr<Group>& group : waiting_) {
    if (predicate(*group)) end(std::move(group), ending);
  }
  std::erase(waiting_, nullptr);
}

void Scheduler::fail_group(Group& group, const Error& error) {
  end(stop_running(group), {Ending::Cause::failed, error});
}

void Scheduler::fail_all(const Error& error) {
  end_where([](const Group&) { return true; }, {Ending::Cause::failed, error});
}

void Scheduler::plan(Plan& plan) {
  if (std::exchange(has_cancellations_, false)) {
    end_where([](const Group& group) { return group.client->gave_up; }, {Ending::Cause::cancelled});
  }
  while (blocks_.over_budget() && preempt_newest()) {
  }
  plan.admitted.clear();
  if (grow_running()) admit_waiting(plan.admitted);
  plan.has_step = planner_.plan(running_, plan.step);
  if (!plan.has_step) blocks_.shed_spares();
  plan.ended = std::exchange(ended_, {});
  plan.copies.swap(copies_);
  copies_.clear();
}

// Never the oldest text sequence, so that one always gets on.
bool Scheduler::preempt_newest() {
  if (std::ranges::count_if(running_, is_text) < 2) return false;
  Group& victim = **std::find_if(running_.rbegin(), running_.rend(), is_text);
  victim.preempted = true;
  ++preemptions_[victim.work.model];
  waiting_.push_front(stop_running(victim));
  return true;
}

// The system can refuse memory that the budget allows.
bool Scheduler::reserve_or_fail(Group& group) {
  try {
    blocks_.reserve(group);
    return true;
  } catch (const Error& error) {
    fail_group(group, error);
    return false;
  }
}

// False when the oldest text sequence must wait for windows to end. Nobody may be admitted ahead of it then.
bool Scheduler::grow_running() {
  bool all_grew = true;
  for (std::size_t index = 0; index < running_.size();) {
    Group& group = *running_[index];
    // Another sequence may have computed this one's prompt since it was admitted.
    count_cached(group, blocks_.adopt_prefix(group));
    if (group.sequences[0].has_blocks()) {
      ++index;
    } else if (blocks_.can_reserve(group) || running_.size() == 1) {
      if (reserve_or_fail(group)) ++index;
    } else if (!preempt_newest()) {
      all_grew = false;
      ++index;
    }
  }
  return all_grew;
}

// A group that is alone always gets its blocks: they fitted the budget under which it was accepted.
void Scheduler::admit_waiting(std::vector<Client*>& admitted) {
  for (bool some_have_none = true; !waiting_.empty();) {
    // A request of many groups lets the others by only while it runs, so requests take turns and none starves.
    if (some_have_none && !has_none_running(waiting_.front())) {
      std::stable_partition(waiting_.begin(), waiting_.end(), has_none_running);
      some_have_none = has_none_running(waiting_.front());
    }
    Group& group = *waiting_.front();
    const int cached_tokens = blocks_.adopt_prefix(group);
    if (!running_.empty() && !blocks_.can_reserve(group)) return blocks_.release(group);
    count_cached(group, cached_tokens);
    running_.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
    if (group.client->running_groups++ == 0) ++running_clients_;
    admitted.push_back(group.client.get());
    reserve_or_fail(group);
  }
}

void Scheduler::commit(const Step& step, double seconds) {
  planner_.record(step, seconds);
  if (step.slice) step.groups.front()->encoded_stages += step.slice->count;
  auto chunk = step.chunks.begin();
  for (Group* group : step.groups) {
    for (; chunk != step.chunks.end() && chunk->policy == group->work.policy.get(); ++chunk) {
      Sequence& sequence = group->sequences[chunk->sequence];
      sequence.computed += static_cast<int>(chunk->tokens.size());
      sequence.next_output = std::max(sequence.next_output, sequence.computed);
    }
    blocks_.publish_prefix(*group);
  }
}

void Scheduler::follow(Group& group, const Decision& decision) {
  if (decision.next.empty()) return end(stop_running(group), {Ending::Cause::done});
  try {
    group.follow(decision, copies_);
    blocks_.unshare_rewound(group);
  } catch (const Error& error) {
    fail_group(group, error);
  }
}

Snapshot Scheduler::snapshot() const {
  const PrefixCache& cache = blocks_.cache();
  Snapshot snapshot{.budget = pool().budget(),
                    .active_bytes = blocks_.active_bytes(),
                    .cached_bytes = cache.cached_bytes(),
                    .draining = blocks_.over_budget(),
                    .requests_running = running_clients_};
  for (int model = 0; model < std::ssize(models_); ++model) {
    snapshot.models.push_back({models_[model].name, pool().block_bytes(model),
                               pool().held_bytes(model) - cache.cached_bytes(model), cache.cached_bytes(model),
                               preemptions_[model]});
  }
  return snapshot;
}

}  // namespace quire::batch
