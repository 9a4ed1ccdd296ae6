#include "batch/step_planner.h"

#include <algorithm>

namespace quire::batch {
namespace {

// The longest that a stream should wait between two tokens.
constexpr double kTargetSeconds = 0.05;
// The most time that a model can save up while it is idle or held back, and then spend ahead of the others.
constexpr double kCreditSeconds = 0.1;
// A step with fewer tokens than these is mostly the reading of weights, so making it smaller saves nothing.
constexpr int kLeastPrefillTokens = 8;
constexpr int kLeastDecodes = 8;
// The short prompts of several requests gain more from sharing a step this large than they lose by its length.
constexpr int kLeastBatchedTokens = 64;
// However many decodes there are, a step keeps this many tokens for prefills, or they could starve.
constexpr int kPrefillReserveTokens = 64;
// The more streams a step serves, the less a prefill adds to it in proportion.
constexpr int kPrefillTokensPerStream = 4;
// Encoders that may run while decoders wait for them, so that they can all start as one batch.
constexpr int kMostEncodersInARow = 8;
// Times that a background group's encoder may be passed by ordinary ones.
constexpr int kMostOvertakes = 4;

// The estimate rises at once and falls slowly, because a step that is too long is worse than one that is too short.
void update_estimate(std::optional<double>& estimate, double measured) {
  const double mean = (estimate.value_or(measured) + measured) / 2;
  estimate = std::max(measured, mean);
}

// How many units of work, up to `most`, fit in `seconds`. None until a unit has been measured.
int units_within(double seconds, std::optional<double> unit_seconds, int most) {
  if (!unit_seconds) return 0;
  return *unit_seconds * most <= seconds ? most : static_cast<int>(seconds / *unit_seconds);
}

Chunk scheduled_chunk(const Group& group, int index) {
  const Sequence& sequence = group.sequences[index];
  const int end = sequence.num_computed + sequence.num_scheduled;
  return {.policy = group.work.policy.get(),
          .sequence = index,
          .position = sequence.num_computed,
          .tokens = std::span(sequence.tokens).subspan(sequence.num_computed, sequence.num_scheduled),
          .outputs = std::clamp(end - sequence.next_output, 0, sequence.num_scheduled),
          .blocks = group.blocks_of(sequence)};
}

bool is_ordinary(const Group* group) { return !group->work.background; }

}  // namespace

void Step::draft_on(Runner& runner) {
  for (auto& [index, job] : draftings) {
    runner.draft(job);
    Chunk& chunk = chunks[index];
    chunk.drafted = job.count;
    chunk.outputs = 1 + job.count;
    chunk.tokens = chunk.tokens.first(1 + job.count);
  }
}

void Step::run_on(Runner& runner) const {
  if (slice) {
    runner.encode(*slice);
  } else {
    runner.decode(chunks);
  }
}

void StepPlanner::add_model(int index) {
  models_.resize(std::max<std::size_t>(models_.size(), index + 1));
  // It starts level with the others, and so cannot spend the time before it came.
  const double seconds_used = std::ranges::max(models_, {}, &ModelState::seconds_used).seconds_used;
  models_[index] = {.seconds_used = seconds_used};
}

bool StepPlanner::plan(const Groups& running, Step& step) {
  find_runnable(running);
  ModelState* model = choose_model();
  if (model == nullptr) return false;
  step.model = static_cast<int>(model - models_.data());
  step.slice.reset();
  step.chunks.clear();
  step.groups.clear();
  step.draftings.clear();
  step.draft_seconds = 0;
  if (Group* encoder = model->next_encoder(); encoder != nullptr && model->encoder_goes_first(*encoder)) {
    plan_slice(*model, *encoder, step);
  } else {
    plan_chunks(*model, step);
  }
  return true;
}

void StepPlanner::find_runnable(const Groups& running) {
  for (ModelState& model : models_) {
    model.decoder_queue.clear();
    model.encoder_queue.clear();
    model.generating = false;
  }
  const auto streams = [](const auto& group) { return group->traits.streams; };
  const auto is_of_another_request = [&](const auto& group) { return group->request != running.front()->request; };
  latency_matters_ = std::ranges::any_of(running, streams) && std::ranges::any_of(running, is_of_another_request);
  for (const auto& group : running) {
    ModelState& model = models_[group->work.model];
    if (group->needs_encoding()) {
      const bool must_wait = group->work.background && (std::ranges::any_of(model.encoder_queue, is_ordinary) ||
                                                        std::ranges::any_of(model.decoder_queue, is_ordinary));
      if (!must_wait) model.encoder_queue.push_back(group.get());
    } else if (group->has_blocks() && !group->restore) {
      model.decoder_queue.push_back(group.get());
      model.generating |= group->generating;
    }
  }
}

// The model that has used the least time. But once a stream has waited for half of the target, only models that have
// waited as long may run.
StepPlanner::ModelState* StepPlanner::choose_model() {
  double longest_stream_wait = 0;
  for (const ModelState& model : models_) {
    if (model.has_stream()) longest_stream_wait = std::max(longest_stream_wait, model.seconds_waited);
  }
  ModelState* chosen = nullptr;
  for (ModelState& model : models_) {
    if (!model.has_work()) continue;
    if (longest_stream_wait >= kTargetSeconds / 2 && model.seconds_waited < longest_stream_wait) continue;
    if (chosen == nullptr || model.seconds_used < chosen->seconds_used) chosen = &model;
  }
  return chosen;
}

// A stream may wait for a step of every other model, so those share the target.
double StepPlanner::target_seconds() const {
  const auto other_models = std::ranges::count_if(models_, &ModelState::has_work) - 1;
  return kTargetSeconds / std::max<double>(1, other_models) / (contended_ ? 2 : 1);
}

Group* StepPlanner::ModelState::next_encoder() const {
  if (encoder_queue.empty()) return nullptr;
  // A model has one set of buffers for its encoder, so an input that has begun is finished first.
  const auto begun = std::ranges::find_if(encoder_queue, [](const Group* group) { return group->encoded_stages > 0; });
  if (begun != encoder_queue.end()) return *begun;
  const auto ordinary = std::ranges::find_if(encoder_queue, is_ordinary);
  const bool may_overtake = ordinary != encoder_queue.end() && encoder_queue.front()->overtaken < kMostOvertakes;
  return may_overtake ? *ordinary : encoder_queue.front();
}

// Decoders that have not begun wait for queued encoders, so that they can share steps. Otherwise the two share time.
bool StepPlanner::ModelState::encoder_goes_first(const Group& encoder) const {
  if (decoder_queue.empty()) return true;
  const bool worth_waiting_for = is_ordinary(&encoder) || std::ranges::none_of(decoder_queue, is_ordinary);
  const bool within_row = encoders_in_a_row + (encoder.encoded_stages == 0 ? 1 : 0) <= kMostEncodersInARow;
  const bool gathers_a_batch = !generating && worth_waiting_for && within_row;
  const bool is_owed_time = encoder_lead < 0;
  return gathers_a_batch || is_owed_time;
}

// Pausing an encoder costs nothing, so slices are short even when nobody waits. A new request or a cancellation is
// then seen soon.
void StepPlanner::plan_slice(ModelState& model, Group& group, Step& step) const {
  if (group.encoded_stages == 0) {
    ++model.encoders_in_a_row;
    if (&group != model.encoder_queue.front()) ++model.encoder_queue.front()->overtaken;
  }
  const int left = group.traits.encoder_stages - group.encoded_stages;
  const bool takes_one_stage = group.work.encoder_stages || group.request->is_spare;
  const int count = takes_one_stage ? 1 : std::max(1, units_within(target_seconds(), model.stage_seconds, left));
  step.slice = EncoderSlice{.policy = group.work.policy.get(),
                            .first = group.encoded_stages,
                            .count = count,
                            .cross_block_table = group.cross_block_table};
  step.groups.push_back(&group);
}

// Decodes are scheduled first, and prefills get the tokens that are left.
void StepPlanner::plan_chunks(ModelState& model, Step& step) {
  const int max_step_tokens = model.decoder_queue.front()->traits.max_step_tokens;
  split_decodes_from_prefills(model);
  const int kept_for_prefills = prefills_.empty() ? 0 : std::min(kPrefillReserveTokens, max_step_tokens / 2);
  const int decodes = schedule_decodes(model, max_step_tokens - kept_for_prefills);
  schedule_prefills(prefill_budget(model, decodes), max_step_tokens);

  ++steps_;
  for (Group* group : model.decoder_queue) {
    const std::size_t chunks_before = step.chunks.size();
    for (int index = 0; index < group->live_count; ++index) {
      if (group->sequences[index].num_scheduled > 0) step.chunks.push_back(scheduled_chunk(*group, index));
    }
    if (step.chunks.size() == chunks_before) continue;
    step.groups.push_back(group);
    group->last_step = steps_;
  }
  model.encoders_in_a_row = 0;
}

void StepPlanner::split_decodes_from_prefills(const ModelState& model) {
  decodes_.clear();
  prefills_.clear();
  backlogs_.clear();
  for (Group* group : model.decoder_queue) {
    for (Sequence& sequence : group->live()) {
      sequence.num_scheduled = 0;
      if (sequence.num_uncomputed() == 1) {
        decodes_.push_back({.sequence = &sequence, .group = group});
      } else if (sequence.num_uncomputed() > 1) {
        prefills_.push_back({.sequence = &sequence, .request = group->request.get()});
        backlogs_[group->request.get()] += sequence.num_uncomputed();
      }
    }
  }
}

// With more decodes than a step may hold, each request gets one, then each a second, and so on. A request's own
// sequences take turns, the one that has waited longest first. Returns how many were scheduled.
int StepPlanner::schedule_decodes(const ModelState& model, int room) {
  std::ranges::stable_sort(decodes_, {}, [](const Decode& decode) { return decode.group->last_step; });
  decodes_of_request_.clear();
  for (Decode& decode : decodes_) {
    int& seen = decodes_of_request_[decode.group->request.get()];
    decode.decodes_ahead = seen;
    ++seen;
  }
  const int count = std::min({static_cast<int>(decodes_.size()), room, decode_budget(model)});
  if (count < std::ssize(decodes_)) std::ranges::stable_sort(decodes_, {}, &Decode::decodes_ahead);
  for (const Decode& decode : std::span(decodes_).first(count)) decode.sequence->num_scheduled = 1;
  return count;
}

// Every request gets at least one decode in each step. Skipping it would cost it a whole extra pass over the weights.
int StepPlanner::decode_budget(const ModelState& model) const {
  const int decodes = static_cast<int>(decodes_.size());
  if (!latency_matters_) return decodes;
  const int requests = static_cast<int>(decodes_of_request_.size());
  return std::max({kLeastDecodes, requests, units_within(target_seconds(), model.decode_seconds, decodes)});
}

// The tokens that prefills may add to a step: what fits the target time, but no fewer than keep the step efficient.
int StepPlanner::prefill_budget(const ModelState& model, int decodes) const {
  const int max_step_tokens = model.decoder_queue.front()->traits.max_step_tokens;
  const int room = max_step_tokens - decodes;
  const bool somebody_waits_for_tokens = std::ranges::any_of(models_, &ModelState::generating);
  if (!somebody_waits_for_tokens) return room;

  // Beside another request, one with many choices counts as one stream, or it would make every step long.
  const int streams = latency_matters_ ? static_cast<int>(decodes_of_request_.size()) : decodes;
  const bool has_processors_to_itself = !contended_ && std::ranges::count_if(models_, &ModelState::has_work) == 1;
  const int least = has_processors_to_itself && has_several_short_prompts(max_step_tokens)
                        ? kLeastBatchedTokens
                        : std::clamp(kPrefillTokensPerStream * streams, kLeastPrefillTokens, kLeastBatchedTokens);
  const int within_target = units_within(target_seconds(), model.token_seconds, max_step_tokens) - decodes;
  return std::min(room, std::max(least, within_target));
}

// Whether several short prompts wait. Those of one request count only if no other request could be held up by them.
bool StepPlanner::has_several_short_prompts(int max_step_tokens) const {
  const Prefill* first = nullptr;
  for (const Prefill& prefill : prefills_) {
    if (prefill.sequence->length() > max_step_tokens) continue;
    if (first == nullptr) {
      first = &prefill;
    } else if (prefill.request != first->request || !latency_matters_) {
      return true;
    }
  }
  return false;
}

// First come, first served, except that a long prompt at the head leaves half of the budget to much shorter ones.
void StepPlanner::schedule_prefills(int budget, int max_step_tokens) {
  const auto schedule = [&budget](Sequence& sequence, int most) {
    const int count = std::min(sequence.num_computable() - sequence.num_scheduled, most);
    sequence.num_scheduled += count;
    budget -= count;
  };
  const int head_backlog = prefills_.empty() ? 0 : backlogs_.at(prefills_.front().request);
  if (head_backlog > max_step_tokens) {
    const int kept_for_head = budget - budget / 2;
    for (const Prefill& prefill : prefills_) {
      if (backlogs_.at(prefill.request) <= head_backlog / 2) schedule(*prefill.sequence, budget - kept_for_head);
    }
  }
  for (const Prefill& prefill : prefills_) schedule(*prefill.sequence, budget);
}

void StepPlanner::record(const Step& step, double seconds) {
  ModelState& ran = models_[step.model];
  for (ModelState& model : models_) {
    model.seconds_used = std::max(model.seconds_used, ran.seconds_used - kCreditSeconds);
    const bool had_to_wait = &model != &ran && model.has_work();
    model.seconds_waited = had_to_wait ? model.seconds_waited + seconds : 0;
  }
  ran.seconds_used += seconds;
  const bool both_had_work = !ran.encoder_queue.empty() && !ran.decoder_queue.empty();
  const double lead = ran.encoder_lead + (step.slice ? seconds : -seconds);
  ran.encoder_lead = both_had_work ? std::min(lead, kCreditSeconds) : 0;

  if (step.slice) {
    update_estimate(ran.stage_seconds, seconds / step.slice->count);
    return;
  }
  std::size_t tokens = 0;
  for (const Chunk& chunk : step.chunks) tokens += chunk.tokens.size();
  const double each = seconds / static_cast<double>(tokens);
  if (!prefills_.empty() && tokens >= kLeastPrefillTokens) update_estimate(ran.token_seconds, each);
  if (prefills_.empty() && tokens >= kLeastDecodes) update_estimate(ran.decode_seconds, each);
}

}  // namespace quire::batch
