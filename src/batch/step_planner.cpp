#include "batch/step_planner.h"

#include <algorithm>

namespace quire::batch {
namespace {

constexpr double kTargetSeconds = 0.05;
// The most that a model can save up while it is idle or held back.
constexpr double kCreditSeconds = 0.1;
// With fewer prompt tokens, or fewer rows, a step is mostly the reading of weights.
constexpr int kLeastPromptTokens = 8;
constexpr int kLeastRows = 8;
// The short prompts of several requests are a crowd, which gains more from large steps than it loses by their length.
constexpr int kLeastCrowdTokens = 64;
constexpr int kMostEncodersInARow = 8;
constexpr int kMostOvertakes = 4;

// Rises at once and falls slowly, because a step that is too long is worse than one that is too short.
void learn(std::optional<double>& estimate, double measured) {
  estimate = std::max(measured, (estimate.value_or(measured) + measured) / 2);
}

int units_within(double seconds, std::optional<double> unit_seconds, int most) {
  if (!unit_seconds) return 0;
  return *unit_seconds * most <= seconds ? most : static_cast<int>(seconds / *unit_seconds);
}

bool is_ordinary(const Group* group) { return !group->work.background; }

}  // namespace

bool StepPlanner::plan(const Groups& running, Step& step) {
  survey(running);
  Model* model = whose_turn();
  if (model == nullptr) return false;
  step.model = static_cast<int>(model - models_.data());
  step.slice.reset();
  step.chunks.clear();
  step.groups.clear();
  if (Group* encoder = model->next_encoder(); encoder != nullptr && model->encoder_goes_first(*encoder)) {
    plan_slice(*model, *encoder, step);
  } else {
    plan_chunks(*model, step);
  }
  return true;
}

void StepPlanner::survey(const Groups& running) {
  for (Model& model : models_) {
    model.decoders.clear();
    model.encoders.clear();
    model.generating = false;
  }
  const auto is_text = [](const auto& group) { return !group->is_window(); };
  const auto is_of_another_request = [&](const auto& group) { return group->request != running.front()->request; };
  text_has_company_ = std::ranges::any_of(running, is_text) && std::ranges::any_of(running, is_of_another_request);
  for (const auto& group : running) {
    Model& model = models_[group->work.model];
    if (group->needs_encoding()) {
      const bool must_wait = group->work.background && (std::ranges::any_of(model.encoders, is_ordinary) ||
                                                        std::ranges::any_of(model.decoders, is_ordinary));
      if (!must_wait) model.encoders.push_back(group.get());
    } else if (group->sequences[0].has_blocks()) {
      model.decoders.push_back(group.get());
      model.generating |= group->generating;
    }
  }
}

// The model that has used least time, except that none goes twice while a stream is kept waiting.
StepPlanner::Model* StepPlanner::whose_turn() {
  double longest_stream_wait = 0;
  for (const Model& model : models_) {
    if (model.has_stream()) longest_stream_wait = std::max(longest_stream_wait, model.seconds_waited);
  }
  Model* chosen = nullptr;
  for (Model& model : models_) {
    if (!model.has_work()) continue;
    if (longest_stream_wait >= kTargetSeconds / 2 && model.seconds_waited < longest_stream_wait) continue;
    if (chosen == nullptr || model.seconds_used < chosen->seconds_used) chosen = &model;
  }
  return chosen;
}

// A stream may wait for a step of every other model, so those share the target.
double StepPlanner::target_seconds() const {
  return kTargetSeconds / std::max<double>(1, std::ranges::count_if(models_, &Model::has_work) - 1);
}

Group* StepPlanner::Model::next_encoder() const {
  if (encoders.empty()) return nullptr;
  // A model has one buffer for its encoder.
  const auto begun = std::ranges::find_if(encoders, [](const Group* group) { return group->encoded_stages > 0; });
  if (begun != encoders.end()) return *begun;
  const auto ordinary = std::ranges::find_if(encoders, is_ordinary);
  return ordinary != encoders.end() && encoders.front()->overtaken < kMostOvertakes ? *ordinary : encoders.front();
}

// Decoders that have not begun wait for queued encoders, so that they can share steps. Otherwise the two share time.
bool StepPlanner::Model::encoder_goes_first(const Group& encoder) const {
  if (decoders.empty()) return true;
  const bool worth_waiting_for = is_ordinary(&encoder) || std::ranges::none_of(decoders, is_ordinary);
  const bool within_row = encoders_in_a_row + (encoder.encoded_stages == 0 ? 1 : 0) <= kMostEncodersInARow;
  return (!generating && worth_waiting_for && within_row) || encoder_lead < 0;
}

// Slices cost nothing, so they are short even when nobody waits: a newcomer or a cancellation is then seen soon.
void StepPlanner::plan_slice(Model& model, Group& group, Step& step) const {
  if (group.encoded_stages == 0) {
    ++model.encoders_in_a_row;
    if (&group != model.encoders.front()) ++model.encoders.front()->overtaken;
  }
  const int left = group.shape.encoder_stages - group.encoded_stages;
  const int count = std::max(1, units_within(target_seconds(), model.stage_seconds, left));
  step.slice = {group.work.policy.get(), group.encoded_stages, count, group.cross_blocks};
  step.groups.push_back(&group);
}

void StepPlanner::plan_chunks(Model& model, Step& step) {
  const int max_step_tokens = model.decoders.front()->shape.max_step_tokens;
  prompts_.clear();
  backlogs_.clear();
  rows_.clear();
  for (Group* group : model.decoders) {
    for (Sequence& sequence : group->live()) {
      sequence.num_scheduled = 0;
      if (sequence.num_uncomputed() == 1) rows_.push_back({.sequence = &sequence, .group = group});
      if (sequence.num_uncomputed() <= 1) continue;
      prompts_.push_back({.sequence = &sequence, .request = group->request.get()});
      backlogs_[group->request.get()] += sequence.num_uncomputed();
    }
  }
  const int kept_for_prompts = prompts_.empty() ? 0 : std::min(kLeastCrowdTokens, max_step_tokens / 2);
  const int rows = plan_rows(model, max_step_tokens - kept_for_prompts);
  share_among_prompts(prompt_allowance(model, rows), max_step_tokens);

  ++steps_;
  for (Group* group : model.decoders) {
    const std::size_t chunks_before = step.chunks.size();
    for (int index = 0; index < group->live_count; ++index) {
      const Sequence& sequence = group->sequences[index];
      const int count = sequence.num_scheduled;
      if (count == 0) continue;
      const int outputs = std::clamp(sequence.num_computed + count - sequence.next_output, 0, count);
      step.chunks.push_back({group->work.policy.get(), index, sequence.num_computed,
                             std::span(sequence.tokens).subspan(sequence.num_computed, count), outputs,
                             sequence.block_table, group->cross_blocks});
    }
    if (step.chunks.size() == chunks_before) continue;
    step.groups.push_back(group);
    group->last_step = steps_;
  }
  model.encoders_in_a_row = 0;
}

// With more rows than a step may hold, each request gets one, then each a second, and so on. A request's own rows
// take turns, the one that has waited longest first.
int StepPlanner::plan_rows(const Model& model, int room) {
  const auto last_step = [](const Row& row) { return row.group->last_step; };
  std::ranges::stable_sort(rows_, {}, last_step);
  rows_of_request_.clear();
  for (Row& row : rows_) row.rows_ahead = rows_of_request_[row.group->request.get()]++;
  const int count = std::min({static_cast<int>(rows_.size()), room, row_allowance(model)});
  if (count < std::ssize(rows_)) std::ranges::stable_sort(rows_, {}, &Row::rows_ahead);
  for (const Row& row : std::span(rows_).first(count)) row.sequence->num_scheduled = 1;
  return count;
}

// Every request keeps one row in each step: taking turns would only add the reading of weights to its wait.
int StepPlanner::row_allowance(const Model& model) const {
  const int rows = static_cast<int>(rows_.size());
  if (!text_has_company_) return rows;
  const int requests = static_cast<int>(rows_of_request_.size());
  return std::max({kLeastRows, requests, units_within(target_seconds(), model.row_seconds, rows)});
}

int StepPlanner::prompt_allowance(const Model& model, int rows) const {
  const int max_step_tokens = model.decoders.front()->shape.max_step_tokens;
  const int room = max_step_tokens - rows;
  if (std::ranges::none_of(models_, &Model::generating)) return room;
  const auto is_short = [&](const Prompt& prompt) { return prompt.sequence->length() <= max_step_tokens; };
  const auto first_short = std::ranges::find_if(prompts_, is_short);
  const bool crowd = std::any_of(first_short, prompts_.end(), [&](const Prompt& prompt) {
    return is_short(prompt) && prompt.request != first_short->request;
  });
  // Beside another request, one of many rows must not make the step as long as a crowd would.
  const int streams = text_has_company_ ? static_cast<int>(rows_of_request_.size()) : rows;
  const bool large_steps = crowd || (!text_has_company_ && std::ranges::count_if(prompts_, is_short) > 1);
  const int least = large_steps ? kLeastCrowdTokens : std::clamp(4 * streams, kLeastPromptTokens, kLeastCrowdTokens);
  return std::min(room, std::max(least, units_within(target_seconds(), model.token_seconds, max_step_tokens) - rows));
}

// In order, except that a large request at the head leaves half of the step to much smaller ones.
void StepPlanner::share_among_prompts(int allowance, int max_step_tokens) {
  const auto give = [&](Sequence& prompt, int most) {
    const int count = std::min(prompt.num_uncomputed() - prompt.num_scheduled, most);
    prompt.num_scheduled += count;
    allowance -= count;
  };
  const int head_backlog = prompts_.empty() ? 0 : backlogs_.at(prompts_.front().request);
  if (head_backlog > max_step_tokens) {
    const int kept = allowance - allowance / 2;
    for (const Prompt& prompt : prompts_) {
      if (backlogs_.at(prompt.request) <= head_backlog / 2) give(*prompt.sequence, allowance - kept);
    }
  }
  for (const Prompt& prompt : prompts_) give(*prompt.sequence, allowance);
}

void StepPlanner::record(const Step& step, double seconds) {
  Model& ran = models_[step.model];
  for (Model& model : models_) {
    model.seconds_used = std::max(model.seconds_used, ran.seconds_used - kCreditSeconds);
    model.seconds_waited = &model != &ran && model.has_work() ? model.seconds_waited + seconds : 0;
  }
  ran.seconds_used += seconds;
  const bool contested = !ran.encoders.empty() && !ran.decoders.empty();
  ran.encoder_lead = contested ? std::min(ran.encoder_lead + (step.slice ? seconds : -seconds), kCreditSeconds) : 0;

  if (step.slice) return learn(ran.stage_seconds, seconds / step.slice->count);
  std::size_t tokens = 0;
  for (const Chunk& chunk : step.chunks) tokens += chunk.tokens.size();
  const double each = seconds / static_cast<double>(tokens);
  if (!prompts_.empty() && tokens >= kLeastPromptTokens) learn(ran.token_seconds, each);
  if (prompts_.empty() && tokens >= kLeastRows) learn(ran.row_seconds, each);
}

}  // namespace quire::batch
