#include "batch/scheduler.h"

#include <algorithm>
#include <limits>
#include <map>

namespace quire::batch {
namespace {

std::vector<ModelShape> shapes_of(const std::vector<EngineModel>& models) {
  std::vector<ModelShape> shapes;
  shapes.reserve(models.size());
  for (const EngineModel& model : models) shapes.push_back(model.shape);
  return shapes;
}

bool is_text(const std::unique_ptr<Group>& group) { return !group->is_window(); }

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
  const std::string& name = models_.at(work.model).name;
  const ModelShape& shape = models_[work.model].shape;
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
  const int within_budget = std::max(0, static_cast<int>(blocks) - shape.cross_blocks) * kBlockTokens;
  return std::min(models_[model].context, within_budget);
}

void Scheduler::add(Work work, std::shared_ptr<RequestState> request) {
  has_cancellations_ |= request->is_cancelled;
  const ModelShape& shape = models_[work.model].shape;
  if (request->turn == 0) request->turn = next_turn_++;
  auto& queue = waiting_[request.get()];
  queue.push_back(std::make_unique<Group>(std::move(work), shape, std::move(request)));
}

void Scheduler::cancel(RequestState& request) { request.is_cancelled = has_cancellations_ = true; }

std::unique_ptr<Group> Scheduler::stop_running(Group& group) {
  blocks_.release(group);
  if (--group.request->running_groups == 0) --running_requests_;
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
  for (auto& [request, queue] : waiting_) {
    for (std::unique_ptr<Group>& group : queue) {
      if (predicate(*group)) end(std::move(group), ending);
    }
    std::erase(queue, nullptr);
  }
  std::erase_if(waiting_, [](const auto& entry) { return entry.second.empty(); });
}

void Scheduler::fail_group(Group& group, const Error& error) {
  end(stop_running(group), {Ending::Cause::failed, error});
}

void Scheduler::fail_all(const Error& error) {
  end_where([](const Group&) { return true; }, {Ending::Cause::failed, error});
}

void Scheduler::plan(Plan& plan) {
  if (std::exchange(has_cancellations_, false)) {
    end_where([](const Group& group) { return group.request->is_cancelled; }, {Ending::Cause::cancelled});
  }
  while (blocks_.over_budget() && preempt_lowest_ranked()) {
  }
  plan.admitted.clear();
  if (grow_running()) admit_waiting(plan.admitted);
  plan.has_step = planner_.plan(running_, plan.step);
  if (!plan.has_step) blocks_.shed_spares();
  plan.ended = std::exchange(ended_, {});
  plan.copies.swap(copies_);
  copies_.clear();
}

// Highest rank first.
std::vector<Scheduler::Ranked> Scheduler::rank_running() const {
  std::unordered_map<const RequestState*, int> groups_seen;
  std::vector<Ranked> ranked;
  ranked.reserve(running_.size());
  for (const auto& group : running_) {
    const int groups_ahead = groups_seen[group->request.get()]++;
    ranked.push_back({{groups_ahead, group->request->turn}, group.get()});
  }
  std::ranges::sort(ranked, {}, &Ranked::rank);
  return ranked;
}

void Scheduler::preempt(Group& group) {
  group.preempted = true;
  ++preemptions_[group.work.model];
  auto& queue = waiting_[group.request.get()];
  queue.push_front(stop_running(group));
}

// Never the last text sequence, so that one always gets on.
bool Scheduler::preempt_lowest_ranked() {
  if (std::ranges::count_if(running_, is_text) < 2) return false;
  const std::vector<Ranked> ranked = rank_running();
  const auto lowest =
      std::find_if(ranked.rbegin(), ranked.rend(), [](const Ranked& one) { return !one.group->is_window(); });
  preempt(*lowest->group);
  return true;
}

bool Scheduler::fits(const Group& group, Bytes set_aside) const {
  return pool().within_budget(blocks_.active_bytes() + set_aside + blocks_.missing_bytes(group));
}

bool Scheduler::a_waiter_fits() const {
  return std::ranges::any_of(waiting_, [this](const auto& entry) { return fits(*entry.second.front()); });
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

// False when the last text sequence must wait for windows to end. Nobody may be admitted ahead of it then.
bool Scheduler::grow_running() {
  bool all_grew = true;
  for (std::size_t index = 0; index < running_.size();) {
    Group& group = *running_[index];
    // Another sequence may have computed this one's prompt since it was admitted.
    count_cached(group, blocks_.adopt_prefix(group));
    if (group.sequences[0].has_blocks()) {
      ++index;
    } else if (fits(group) || running_.size() == 1) {
      if (reserve_or_fail(group)) ++index;
    } else if (preempt_lowest_ranked()) {
      index = 0;  // the victim may have stood before this group
    } else {
      all_grew = false;
      ++index;
    }
  }
  return all_grew;
}

// Whether only groups of lower rank are in the waiter's way. A block that several share is counted for each, which
// can only make the answer come later.
bool Scheduler::is_due(const Ranked& waiter, std::span<const Ranked> running) const {
  Bytes bytes = working_bytes(*waiter.group);
  for (const Ranked& other : running) {
    if (waiter.rank < other.rank) break;
    bytes += working_bytes(*other.group);
    if (!pool().within_budget(bytes)) return false;
  }
  return true;
}

// Makes room for a waiter that is due. False, with nothing preempted, while windows of lower rank must end first.
bool Scheduler::preempt_for(const Ranked& waiter, std::span<const Ranked> running) {
  std::vector<Group*> victims;
  Bytes staying = 0;
  for (const Ranked& other : running) {
    if (waiter.rank < other.rank && !other.group->is_window()) {
      victims.push_back(other.group);
    } else {
      staying += working_bytes(*other.group);
    }
  }
  if (staying > 0 && !pool().within_budget(staying + working_bytes(*waiter.group))) return false;
  for (; !victims.empty() && !fits(*waiter.group); victims.pop_back()) preempt(*victims.back());
  return true;
}

// The first in its request's queue.
void Scheduler::admit(Group& group) {
  const auto queue = waiting_.find(group.request.get());
  running_.push_back(std::move(queue->second.front()));
  queue->second.pop_front();
  if (queue->second.empty()) waiting_.erase(queue);
  if (group.request->running_groups++ == 0) ++running_requests_;
  count_cached(group, blocks_.adopt_prefix(group));
  reserve_or_fail(group);
}

// A group that is alone always gets its blocks: they fitted the budget under which it was accepted.
void Scheduler::admit_waiting(std::vector<RequestState*>& admitted) {
  std::map<Rank, RequestState*> candidates;
  for (const auto& [request, queue] : waiting_) candidates[{request->running_groups, request->turn}] = request;
  std::vector<Ranked> running;  // made when it is first needed, and again after each change
  Bytes set_aside = 0;          // for a waiter that is due, while windows end
  while (!candidates.empty()) {
    const auto [rank, request] = *candidates.begin();
    candidates.erase(candidates.begin());
    Group& group = *waiting_.at(request).front();
    if (!running_.empty() && !fits(group, set_aside)) {
      // A request that is running already takes nothing from others.
      if (rank.groups_ahead > 0 || set_aside > 0) continue;
      if (running.empty()) running = rank_running();
      const Ranked waiter{rank, &group};
      if (!is_due(waiter, running)) continue;
      if (!preempt_for(waiter, running)) {
        set_aside = working_bytes(group);
        continue;
      }
    }
    admit(group);
    admitted.push_back(request);
    running.clear();
    if (waiting_.contains(request)) candidates[{request->running_groups, request->turn}] = request;
  }
}

void Scheduler::commit(const Step& step, double seconds) {
  planner_.record(step, seconds);
  if (step.slice) step.groups.front()->encoded_stages += step.slice->count;
  auto chunk = step.chunks.begin();
  for (Group* group : step.groups) {
    for (; chunk != step.chunks.end() && chunk->policy == group->work.policy.get(); ++chunk) {
      Sequence& sequence = group->sequences[chunk->sequence];
      sequence.num_computed += static_cast<int>(chunk->tokens.size());
      sequence.next_output = std::max(sequence.next_output, sequence.num_computed);
    }
    blocks_.publish_prefix(*group);
  }
}

void Scheduler::follow(Group& group, const Decision& decision) {
  if (decision.next.empty()) {
    const auto oldest = std::ranges::find(running_, group.request, [](const auto& other) { return other->request; });
    if (oldest->get() == &group) group.request->turn = next_turn_++;
    return end(stop_running(group), {Ending::Cause::done});
  }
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
                    .requests_running = running_requests_};
  for (int model = 0; model < std::ssize(models_); ++model) {
    snapshot.models.push_back({models_[model].name, pool().block_bytes(model),
                               pool().held_bytes(model) - cache.cached_bytes(model), cache.cached_bytes(model),
                               preemptions_[model]});
  }
  return snapshot;
}

}  // namespace quire::batch
