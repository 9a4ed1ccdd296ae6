#include "tasks/generate/generation.h"

#include <algorithm>
#include <limits>
#include <random>

#include "runtime/text/text_model.h"
#include "sampling/token_chooser.h"
#include "tasks/generate/drafter.h"

namespace quire::tasks {
namespace {

// What the choices of one request share.
struct GenerationJob {
  GenerationRequest request;
  GenerationSink sink;
  Tokens end_tokens;
};

std::optional<text::ReplyGrammarState> grammar_state_of(const GenerationRequest& request) {
  if (!request.grammar) return std::nullopt;
  return text::ReplyGrammarState(*request.grammar, request.reply.reasoning);
}

// The policy of one choice.
class TextChoice final : public sampling::ScoringPolicy {
 public:
  TextChoice(const runtime::TextModel& model, std::shared_ptr<const GenerationJob> job, int choice, std::uint64_t seed,
             int limit)
      : job_(std::move(job)),
        request_(job_->request),
        prompt_(request_.prompts[choice / request_.samples]),
        choice_(choice),
        limit_(limit),
        chooser_(request_, grammar_state_of(request_), prompt_, job_->end_tokens, seed, choice % request_.samples),
        text_(model.tokenizer, request_.reply, request_.stop, request_.starts_text) {
    if (model.speculates) drafter_.emplace(prompt_, model.tokenizer, model.vocabulary);
    if (!request_.score_prompt) return;
    event_.prompt.resize(prompt_.size());
    event_.prompt.front().token = prompt_.front();
  }

  std::optional<sampling::ScoreNeeds> needs(int /*sequence*/, int position,
                                            std::span<const Token> guesses) const override {
    const int next = position + 1;
    return next < std::ssize(prompt_) ? sampling::needs_of_given_token(prompt_[next]) : chooser_.needs(guesses);
  }

  void observe(int /*sequence*/, int position, sampling::Scores& scores) override {
    if (event_.error) return;
    try {
      if (const int next = position + 1; next < std::ssize(prompt_)) {
        event_.prompt.at(next) = sampling::score_given_token(scores, prompt_[next], request_.top_logprobs.value_or(0));
      } else if (generated_ < limit_) {
        take(chooser_.choose(scores));
      }
    } catch (const std::exception& error) {
      // The other groups of the step go on.
      event_.error = as_error(error);
    }
  }

  // A guess is right only if it is the very token that was chosen without it. So guesses change no reply.
  bool accept_guess(Token guess) override {
    has_rejected_ = has_rejected_ || is_done() || event_.tokens.back().token != guess;
    if (has_rejected_) return false;
    ++accepted_;
    earlier_events_.push_back(std::exchange(event_, {}));
    return true;
  }

  batch::Decision decide() override {
    send_earlier_events();
    has_rejected_ = false;
    const int accepted = std::exchange(accepted_, 0);
    // The last event waits for finish(), so that whoever gets it finds the blocks back in the pool.
    if (is_done()) return {.accepted = accepted};
    batch::Continuation next{.keep = static_cast<int>(prompt_.size()) + generated_ - 1,
                             .append = {event_.tokens.back().token}};
    send(std::exchange(event_, {}));
    return {.next = {std::move(next)}, .accepted = accepted, .draft = draft()};
  }

  void finish(const batch::Ending& ending) override {
    send_earlier_events();
    event_.cached_tokens = ending.cached_tokens;
    if (!event_.error) event_.error = ending.error;
    if (event_.error || ending.cause != batch::Ending::Cause::done) {
      event_.prompt.clear();
      event_.finish = event_.error ? FinishReason::failed : FinishReason::cancelled;
    } else {
      event_ += text_.finish();
      event_.called_tools = text_.called_tools();
      event_.stop_string = text_.stop_string();
      event_.finish = stopped_ || text_.stopped() ? FinishReason::stop : FinishReason::length;
    }
    send(std::exchange(event_, {}));
  }

 private:
  bool is_done() const { return event_.error || stopped_ || generated_ == limit_; }

  batch::Proposal draft() const {
    if (!drafter_) return {};
    // The step gives one token more than its guesses.
    const int room = limit_ - generated_ - 1;
    batch::Proposal draft = drafter_->draft(std::min(room, batch::kLongestDraft));
    draft.room = room;
    // A reply is taken to be half done, or short if it has just begun.
    constexpr int kShortReplyTokens = 64;
    draft.expected_tokens = std::min(room, std::max(generated_, kShortReplyTokens));
    return draft;
  }

  void take(sampling::TokenReport report) {
    const bool ends = std::ranges::find(job_->end_tokens, report.token) != job_->end_tokens.end();
    if (!ends) event_ += text_.push(report.token);
    stopped_ = ends || text_.stopped() || chooser_.complete();
    if (drafter_ && !stopped_)
      drafter_->push(report.token, std::bind_front(&sampling::TokenChooser::forced_text, &chooser_));
    event_.tokens.push_back(std::move(report));
    ++generated_;
  }

  void send(GenerationEvent event) {
    event.choice = choice_;
    job_->sink(std::move(event));
  }

  void send_earlier_events() {
    for (GenerationEvent& event : std::exchange(earlier_events_, {})) send(std::move(event));
  }

  const std::shared_ptr<const GenerationJob> job_;
  const GenerationRequest& request_;  // owned by job_
  const Tokens& prompt_;
  const int choice_;
  const int limit_;
  sampling::TokenChooser chooser_;
  text::ReplyParser text_;
  int generated_ = 0;
  bool stopped_ = false;
  GenerationEvent event_;  // of the latest token

  std::optional<Drafter> drafter_;
  // Of the step under way.
  int accepted_ = 0;
  bool has_rejected_ = false;
  std::vector<GenerationEvent> earlier_events_;
};

// The most tokens that a reply to a prompt of this length may have. Only a prompt that can never fit is refused.
int reply_limit(const runtime::TextModel& model, const batch::Request& request, std::ptrdiff_t length,
                std::optional<int> max_tokens) {
  if (length == 0) reject("the prompt has no tokens");
  const int longest = request.longest_sequence(model.index);
  const int least = max_tokens == 0 ? 0 : 1;
  if (length + least > longest) {
    const std::string cause = longest == model.context ? ""
                                                       : fmt::format(": that is all that fits the KV budget of {}",
                                                                     format_bytes(request.budget().value_or(0)));
    throw Error(Fault::invalid,
                fmt::format("the prompt has {} tokens, and the model's context holds {}, the reply included{}", length,
                            longest, cause),
                {}, "context_length_exceeded");
  }
  const int room = longest - static_cast<int>(length);
  return std::min(room, max_tokens.value_or(room));
}

// A tokenizer may have been given tokens that the model never was, such as one for padding.
void refuse_unknown_tokens(const runtime::TextModel& model, const Tokens& prompt) {
  const auto unknown = std::ranges::find_if(prompt, [&](Token token) { return token >= model.vocabulary; });
  if (unknown == prompt.end()) return;
  reject("the prompt holds \"{:.60}\", which is token {} in the tokenizer, but the model has only {} tokens",
         model.tokenizer.decode(std::span(unknown, 1), /*keep_special=*/true), *unknown, model.vocabulary);
}

std::uint64_t fresh_seed() {
  thread_local std::mt19937_64 seeds(std::random_device{}());
  return seeds();
}

}  // namespace

void GenerationRequest::set_chat(runtime::ChatPrompt chat) {
  prompts.clear();
  prompts.push_back(std::move(chat.tokens));
  resume_hints = std::move(chat.resume_hints);
  if (!chat.allows_stop) stop.clear();
  stop.insert(stop.end(), chat.stop.begin(), chat.stop.end());
  starts_text = chat.starts_text;
  reply = std::move(chat.reply);
  grammar = std::move(chat.grammar);
}

void apply_sampling_defaults(const runtime::TextModel& model, GenerationRequest& request) {
  sampling::Penalties& penalties = request.penalties;
  sampling::Sampling& sampling = request.sampling;
  for (const runtime::ModelDefaults* defaults : {&model.format.sampling_defaults(), &model.defaults}) {
    sampling.temperature = defaults->temperature.value_or(sampling.temperature);
    sampling.top_p = defaults->top_p.value_or(sampling.top_p);
    sampling.min_p = defaults->min_p.value_or(sampling.min_p);
    if (defaults->top_k) sampling.top_k = defaults->top_k > 0 ? defaults->top_k : std::nullopt;
    penalties.repetition = defaults->repetition_penalty.value_or(penalties.repetition);
    penalties.frequency = defaults->frequency_penalty.value_or(penalties.frequency);
    penalties.presence = defaults->presence_penalty.value_or(penalties.presence);
  }
}

void check_generation(const runtime::TextModel& model, const batch::Request& request,
                      const GenerationRequest& generation) {
  for (const Tokens& prompt : generation.prompts) {
    refuse_unknown_tokens(model, prompt);
    reply_limit(model, request, std::ssize(prompt), generation.max_tokens);
  }
}

void generate(const runtime::TextModel& model, batch::Request& request, GenerationRequest generation,
              GenerationSink sink) {
  check_generation(model, request, generation);
  for (const Token token : model.format.suppressed_tokens()) {
    generation.penalties.bias[token] = -std::numeric_limits<float>::infinity();
  }
  Tokens end_tokens = generation.ignore_eos ? Tokens() : model.format.end_tokens();
  end_tokens.insert(end_tokens.end(), generation.extra_end_tokens.begin(), generation.extra_end_tokens.end());
  const auto job = std::make_shared<const GenerationJob>(
      GenerationJob{std::move(generation), std::move(sink), std::move(end_tokens)});
  const GenerationRequest& asked = job->request;

  std::vector<batch::Work> groups;
  for (const Tokens& prompt : asked.prompts) {
    const int limit = reply_limit(model, request, std::ssize(prompt), asked.max_tokens);
    // A prompt's replies do not depend on its place among the others.
    const std::uint64_t seed = asked.seed ? *asked.seed : fresh_seed();
    for (int sample = 0; sample < asked.samples; ++sample) {
      const int choice = static_cast<int>(groups.size());
      groups.push_back({.model = model.index,
                        .prompt = prompt,
                        .outputs_from = asked.score_prompt ? std::optional(0) : std::nullopt,
                        .max_length = static_cast<int>(prompt.size()) + limit,
                        .resume_hints = asked.resume_hints,
                        .policy = std::make_shared<TextChoice>(model, job, choice, seed, limit)});
    }
  }
  request.submit(std::move(groups));
}

}  // namespace quire::tasks
