#include "batch/scheduler.h"

#include <algorithm>
#include <map>

namespace quire::batch {
namespace {

bool is_preemptible(const std::unique_ptr<Group>& group) { return group->traits.preemptible; }

// Clients are told of cache hits in their prompt, and not of those that only spare a recomputation.
void count_cached(Group& group, int tokens) {
  if (!group.generating && !group.preempted) group.cached_tokens += tokens;
}

bool is_well_formed(const Work& work, const ModelTraits& traits) {
  const bool has_decoder = traits.max_step_tokens > 0;
  const bool width_is_allowed = work.width == 1 || (work.width > 1 && !traits.preemptible && !traits.cache.forgets());
  const bool has_prompt = !work.prompt.empty();
  return has_prompt == has_decoder && std::ssize(work.prompt) <= work.max_length && width_is_allowed;
}

}  // namespace

Scheduler::Scheduler(std::vector<EngineModel> models, const EngineOptions& options, const BlockIndex* disk)
    : blocks_(options, disk) {
  for (int index = 0; index < std::ssize(models); ++index) add_model(index, std::move(models[index]));
}

void Scheduler::add_model(int index, EngineModel model) {
  blocks_.add_model(index, model);
  planner_.add_model(index);
  models_.resize(std::max<std::size_t>(models_.size(), index + 1));
  records_.resize(models_.size());
  models_[index] = std::move(model);
}

bool Scheduler::try_remove_model(int index) {
  const auto is_of_model = [index](const std::unique_ptr<Group>& group) { return group->work.model == index; };
  const auto has_waiter = [&](const auto& entry) { return std::ranges::any_of(entry.second, is_of_model); };
  const bool has_groups = std::ranges::any_of(running_, is_of_model) || std::ranges::any_of(waiting_, has_waiter) ||
                          std::ranges::any_of(ended_, is_of_model, &Plan::Ended::group);
  if (has_groups || !blocks_.shed_model(index)) return false;
  models_[index] = {};
  return true;
}

const EngineModel& Scheduler::model(int index) const {
  if (index >= std::ssize(models_) || models_[index].runner == nullptr)
    fail(Fault::internal, "the engine has no model {}", index);
  return models_[index];
}

void Scheduler::set_budget(std::optional<Bytes> budget, std::map<int, ModelBounds> bounds) {
  blocks_.set_budget(budget);
  bounds_ = std::move(bounds);
}

const ModelBounds* Scheduler::bounds_of(int model) const {
  const auto bounds = bounds_.find(model);
  return bounds == bounds_.end() ? nullptr : &bounds->second;
}

void Scheduler::check(const Work& work, std::optional<Bytes> budget) const {
  const std::string& name = model(work.model).name;
  const ModelTraits& traits = models_[work.model].traits;
  if (!is_well_formed(work, traits)) {
    fail(Fault::internal, "{} cannot run a prompt of {} tokens with a most of {} and a width of {}", name,
         work.prompt.size(), work.max_length, work.width);
  }
  const Bytes needed = traits.cache.request_bytes(work.max_length, work.width);
  if (!budget || needed <= *budget) return;
  if (!work.description.empty()) {
    reject("{} needs {} of KV cache in {}, and the whole KV budget is {}", work.description, format_bytes(needed), name,
           format_bytes(*budget));
  }
  reject("{} tokens need {} of KV cache in {}, and the whole KV budget is {}, which holds {} tokens", work.max_length,
         format_bytes(needed), name, format_bytes(*budget), longest_sequence(work.model, budget));
}

int Scheduler::longest_sequence(int index, std::optional<Bytes> budget) const {
  return model(index).traits.cache.longest_sequence(model(index).context, budget);
}

void Scheduler::add(Work work, std::shared_ptr<RequestState> request) {
  has_cancellations_ |= request->is_cancelled;
  const ModelTraits& traits = models_[work.model].traits;
  if (request->turn == 0) send_to_back(*request);
  auto& queue = waiting_[request.get()];
  queue.push_back(std::make_unique<Group>(std::move(work), traits, std::move(request)));
}

Scheduler::Priority Scheduler::priority_of_next_group(const RequestState& request) {
  return {.groups_ahead = request.running_groups, .turn = request.turn};
}

void Scheduler::send_to_back(RequestState& request) {
  ++last_turn_;
  request.turn = last_turn_;
}

void Scheduler::cancel(RequestState& request) {
  request.is_cancelled = true;
  has_cancellations_ = true;
}

std::unique_ptr<Group> Scheduler::stop_running(Group& group) {
  blocks_.release(group);
  --group.request->running_groups;
  if (group.request->running_groups == 0 && !group.request->is_spare) --running_requests_;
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
  end(stop_running(group), {.cause = Ending::Cause::failed, .error = error});
}

void Scheduler::fail_all(const Error& error) {
  end_where([](const Group&) { return true; }, {.cause = Ending::Cause::failed, .error = error});
}

bool Scheduler::has_needed_work() const {
  return std::ranges::any_of(running_, [](const auto& group) { return !group->request->is_spare; }) ||
         std::ranges::any_of(waiting_, [](const auto& entry) { return !entry.first->is_spare; });
}

// To pause it would not do: it holds blocks, and perhaps its model's encoder.
void Scheduler::cancel_spare_work() {
  for (const auto& group : running_) {
    if (group->request->is_spare) cancel(*group->request);
  }
  for (const auto& [request, queue] : waiting_) {
    if (request->is_spare) cancel(*request);
  }
}

void Scheduler::plan(Plan& plan) {
  if (has_needed_work()) cancel_spare_work();
  if (has_cancellations_) {
    end_where([](const Group& group) { return group.request->is_cancelled; }, {.cause = Ending::Cause::cancelled});
    has_cancellations_ = false;
  }
  settle_running();
  // The budget may have been lowered since the last step.
  while (blocks_.over_budget() && can_preempt()) preempt_lowest_priority();

  plan.admitted.clear();
  const bool all_have_blocks = grow_running();
  if (all_have_blocks) admit_waiting(plan.admitted);
  for (const auto& group : running_) {
    const bool awaits_blocks = group->restore && group->restore->state == Restore::State::awaits_blocks;
    if (awaits_blocks && group->has_blocks()) blocks_.start_restore(*group);
  }

  plan.has_step = planner_.plan(running_, plan.step);
  if (plan.has_step) {
    add_guesses(plan.step);
    add_snapshots(plan.step);
  } else {
    blocks_.shed_spares();
  }
  plan.ended = std::exchange(ended_, {});
  plan.copies = std::exchange(copies_, {});
}

// Highest priority first.
std::vector<Scheduler::Prioritised> Scheduler::running_by_priority() const {
  std::unordered_map<const RequestState*, int> groups_seen;
  std::vector<Prioritised> ordered;
  ordered.reserve(running_.size());
  for (const auto& group : running_) {
    int& groups_ahead = groups_seen[group->request.get()];
    ordered.push_back({.priority = {.groups_ahead = groups_ahead, .turn = group->request->turn}, .group = group.get()});
    ++groups_ahead;
  }
  std::ranges::sort(ordered, {}, &Prioritised::priority);
  return ordered;
}

// The group gives up its blocks, keeps its tokens, and waits at the head of its queue.
void Scheduler::send_to_wait(Group& group) {
  auto& queue = waiting_[group.request.get()];
  queue.push_front(stop_running(group));
}

// Preemption by recomputation.
void Scheduler::preempt(Group& group) {
  group.preempted = true;
  ++records_[group.work.model].preemptions;
  send_to_wait(group);
}

bool Scheduler::is_above_ceiling(const Group& group) const {
  const ModelBounds* bounds = bounds_of(group.work.model);
  return bounds != nullptr && bounds->ceiling && working_bytes(group) > *bounds->ceiling;
}

// Acts on what has changed beside the steps: the ceilings, and the restores that have ended.
void Scheduler::settle_running() {
  for (std::size_t index = running_.size(); index-- > 0;) {
    Group& group = *running_[index];
    if (group.traits.preemptible && is_above_ceiling(group)) {
      preempt(group);
    } else if (group.restore && group.restore->state == Restore::State::failed) {
      // The files at fault are gone, so it will ask for less.
      if (!group.generating && !group.preempted) group.cached_tokens = 0;
      send_to_wait(group);
    } else if (group.restore && group.restore->state == Restore::State::filled) {
      const int tokens = blocks_.finish_restore(group);
      records_[group.work.model].restored_tokens += tokens;
      count_cached(group, tokens);
    }
  }
}

// The last preemptible group is spared, so that one always makes progress.
bool Scheduler::can_preempt() const { return std::ranges::count_if(running_, is_preemptible) > 1; }

void Scheduler::preempt_lowest_priority() {
  const std::vector<Prioritised> ordered = running_by_priority();
  const auto lowest = std::find_if(ordered.rbegin(), ordered.rend(),
                                   [](const Prioritised& one) { return one.group->traits.preemptible; });
  preempt(*lowest->group);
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

// Gives each running sequence a block for its next token, and preempts others where the pool is full. False when the
// last preemptible group must wait for the rest to end: nobody may be admitted ahead of it then.
bool Scheduler::grow_running() {
  bool all_grew = true;
  for (std::size_t index = 0; index < running_.size();) {
    Group& group = *running_[index];
    // Another sequence may have computed this one's prompt since it was admitted.
    if (!group.restore) count_cached(group, blocks_.adopt_prefix(group));
    if (group.has_blocks()) {
      ++index;
    } else if (fits(group) || running_.size() == 1) {
      // A group that fails leaves the list, and the next takes its index.
      const bool reserved = reserve_or_fail(group);
      if (reserved) ++index;
    } else if (can_preempt()) {
      preempt_lowest_priority();
      index = 0;  // the victim may have stood before this group
    } else {
      all_grew = false;
      ++index;
    }
  }
  return all_grew;
}

// A block that several groups share is counted for each, so this errs towards false.
bool Scheduler::fits_without_lower_priorities(const Prioritised& waiter, std::span<const Prioritised> running) const {
  Bytes bytes = working_bytes(*waiter.group);
  for (const Prioritised& other : running) {
    if (waiter.priority < other.priority) break;
    bytes += working_bytes(*other.group);
    if (!pool().within_budget(bytes)) return false;
  }
  return true;
}

// Preempts groups of lower priority until the waiter fits. False, with nothing preempted, while groups that cannot be
// preempted must end first.
bool Scheduler::preempt_for(const Prioritised& waiter, std::span<const Prioritised> running) {
  std::vector<Group*> victims;
  Bytes staying = 0;
  for (const Prioritised& other : running) {
    if (waiter.priority < other.priority && other.group->traits.preemptible) {
      victims.push_back(other.group);
    } else {
      staying += working_bytes(*other.group);
    }
  }
  if (staying > 0 && !pool().within_budget(staying + working_bytes(*waiter.group))) return false;
  while (!victims.empty() && !fits(*waiter.group)) {
    preempt(*victims.back());
    victims.pop_back();
  }
  return true;
}

// `group` must be the first in its request's queue.
void Scheduler::admit(Group& group) {
  const auto queue = waiting_.find(group.request.get());
  running_.push_back(std::move(queue->second.front()));
  queue->second.pop_front();
  if (queue->second.empty()) waiting_.erase(queue);
  if (group.request->running_groups == 0 && !group.request->is_spare) ++running_requests_;
  ++group.request->running_groups;
  count_cached(group, blocks_.adopt_prefix(group));
  blocks_.look_on_disk(group);
  reserve_or_fail(group);
}

// Tries each request's next group, in order of priority. A group that would be alone always gets its blocks: they
// fitted the budget under which it was accepted. Only a ceiling stops it.
void Scheduler::admit_waiting(std::vector<RequestState*>& admitted) {
  std::map<Priority, RequestState*> candidates;
  for (const auto& [request, queue] : waiting_) candidates[priority_of_next_group(*request)] = request;
  std::vector<Prioritised> running;  // made when it is first needed, and again after each change
  Bytes set_aside = 0;               // kept free for a waiter, while groups of lower priority end
  while (!candidates.empty()) {
    const auto [priority, request] = *candidates.begin();
    candidates.erase(candidates.begin());
    Group& group = *waiting_.at(request).front();
    if (is_above_ceiling(group)) continue;
    // One at a time, so that little is lost when they are cancelled.
    if (request->is_spare && !running_.empty()) continue;
    if (!running_.empty() && !fits(group, set_aside)) {
      // A request that is running already takes nothing from others, and only one waiter may set memory aside.
      if (priority.groups_ahead > 0 || set_aside > 0) continue;
      if (running.empty()) running = running_by_priority();
      const Prioritised waiter{.priority = priority, .group = &group};
      if (!fits_without_lower_priorities(waiter, running)) continue;
      const bool made_room = preempt_for(waiter, running);
      if (!made_room) {
        set_aside = working_bytes(group);
        continue;
      }
    }
    admit(group);
    admitted.push_back(request);
    running.clear();
    if (waiting_.contains(request)) candidates[priority_of_next_group(*request)] = request;
  }
}

// Guesses come last, and their blocks go back before the next plan. So they never keep anybody waiting for memory.
void Scheduler::add_guesses(Step& step) {
  const std::vector<DraftPlanner::Share> shares = records_[step.model].draft_planner.plan(step);
  for (std::size_t index = 0; index < shares.size(); ++index) {
    Group& group = *step.groups[index];
    const int count = shares[index].count == 0 ? 0 : blocks_.reserve_for_guesses(group, shares[index].count);
    group.drafted_by_model = shares[index].by_model && count > 0;
    if (!group.drafted_by_model) group.draft_model_hits.fade();
    Chunk& chunk = step.chunks[index];
    Sequence& sequence = group.sequences[chunk.sequence];
    // Even a reservation that came to nothing may have moved the tables.
    chunk.blocks = group.blocks_of(sequence);
    if (count == 0) continue;

    sequence.num_drafted = count;
    sequence.tokens.resize(sequence.length() + count);
    if (group.drafted_by_model) {
      step.draftings.push_back({.chunk = index,
                                .job = {.tokens = sequence.tokens,
                                        .count = count,
                                        .block_table = sequence.block_table,
                                        .tenant = group.request->tenant,
                                        .least_confidence = shares[index].least_confidence,
                                        .expected_tokens = group.draft.expected_tokens}});
    } else {
      std::copy_n(group.draft.tokens.begin(), count, sequence.tokens.end() - count);
    }
    chunk.tokens = std::span(sequence.tokens).subspan(chunk.position);
    chunk.outputs = 1 + count;
    chunk.drafted = count;
  }
}

// Like guesses, snapshots take only memory that nobody is waiting for. A group with a state has one chunk.
void Scheduler::add_snapshots(Step& step) {
  if (models_[step.model].traits.cache.state_bytes == 0) return;
  for (std::size_t index = 0; index < step.chunks.size(); ++index) {
    Group& group = *step.groups[index];
    Chunk& chunk = step.chunks[index];
    blocks_.reserve_snapshots(group, chunk.position + static_cast<int>(chunk.tokens.size()));
    chunk.blocks = group.blocks_of(group.sequences[0]);
  }
}

// Keeps the guesses that were right. Only now may their blocks enter the prefix cache.
void Scheduler::settle_guesses(Group& group, int accepted) {
  Sequence& sequence = group.sequences[0];
  const int drafted = std::exchange(sequence.num_drafted, 0);
  if (accepted < 0 || accepted > drafted)
    fail(Fault::internal, "a policy accepted {} of {} guesses", accepted, drafted);
  if (drafted == 0 && !group.drafted_by_model) return;
  records_[group.work.model].drafted_tokens += drafted;
  records_[group.work.model].accepted_tokens += accepted;
  if (std::exchange(group.drafted_by_model, false)) {
    for (int guess = 0; guess < std::min(drafted, accepted + 1); ++guess)
      group.draft_model_hits.record(guess < accepted);
  }
  sequence.tokens.resize(sequence.length() - drafted + accepted);
  blocks_.undo_wrong_guesses(group);
  blocks_.confirm_computed(group);
}

void Scheduler::commit(const Step& step, double seconds) {
  records_[step.model].draft_planner.record(step, seconds);
  planner_.record(step, seconds);
  if (step.slice) step.groups.front()->encoded_stages += step.slice->count;
  auto chunk = step.chunks.begin();
  for (Group* group : step.groups) {
    for (; chunk != step.chunks.end() && chunk->policy == group->work.policy.get(); ++chunk) {
      Sequence& sequence = group->sequences[chunk->sequence];
      // A draft model may have made fewer guesses than it was asked for.
      sequence.tokens.resize(sequence.length() - sequence.num_drafted + chunk->drafted);
      sequence.num_drafted = chunk->drafted;
      sequence.num_computed += static_cast<int>(chunk->tokens.size());
      sequence.state_position = sequence.num_computed;
      sequence.next_output = std::max(sequence.next_output, sequence.num_computed);
    }
    if (group->sequences[0].num_drafted == 0) blocks_.confirm_computed(*group);
  }
}

void Scheduler::apply_decision(Group& group, const Decision& decision) {
  try {
    settle_guesses(group, decision.accepted);
    if (decision.next.empty()) {
      const auto oldest = std::ranges::find(running_, group.request, [](const auto& other) { return other->request; });
      if (oldest->get() == &group) send_to_back(*group.request);
      return end(stop_running(group), {.cause = Ending::Cause::done});
    }
    group.apply_decision(decision, copies_);
    blocks_.follow_decision(group);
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
  std::vector<Bytes> largest_groups(models_.size());
  const auto measure = [&](const Group& group) {
    largest_groups[group.work.model] = std::max(largest_groups[group.work.model], working_bytes(group));
  };
  for (const auto& group : running_) measure(*group);
  for (const auto& [request, queue] : waiting_) measure(*queue.front());
  for (int model = 0; model < std::ssize(models_); ++model) {
    if (models_[model].runner == nullptr) continue;
    snapshot.models.push_back({.index = model,
                               .name = models_[model].name,
                               .block_bytes = pool().block_bytes(model, BlockKind::full),
                               .active_bytes = pool().held_bytes(model) - cache.cached_bytes(model),
                               .cached_bytes = cache.cached_bytes(model),
                               .largest_group = largest_groups[model],
                               .restored_tokens = records_[model].restored_tokens,
                               .preemptions = records_[model].preemptions,
                               .drafted_tokens = records_[model].drafted_tokens,
                               .accepted_tokens = records_[model].accepted_tokens});
  }
  return snapshot;
}

}  // namespace quire::batch
