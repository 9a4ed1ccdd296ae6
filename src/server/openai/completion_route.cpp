#include <algorithm>
#include <set>

#include "server/limits.h"
#include "server/openai/routes.h"
#include "server/openai/text_reply.h"
#include "text/utf8.h"

namespace quire::server {
namespace {

class CompletionFormat final : public ChoiceFormat {
 public:
  // `prompts` holds each prompt's text, when it is echoed or offsets count from it.
  CompletionFormat(const text::Tokenizer& tokenizer, const tasks::GenerationRequest& request,
                   std::vector<std::string> prompts, bool echo)
      : tokenizer_(tokenizer),
        prompts_(std::move(prompts)),
        samples_(request.samples),
        echo_(echo),
        logprobs_(request.top_logprobs.has_value()),
        offsets_(request.prompts.size() * request.samples) {}

  Names names() const override { return {"cmpl-", "text_completion", "text_completion"}; }

  void write(const tasks::GenerationEvent& event, ReplyText& out) override {
    const std::string& prompt = prompts_.at(event.choice / samples_);
    std::optional<std::int64_t>& offset = offsets_.at(event.choice);
    out << R"("text":)" << json_string(echo_ && !offset ? prompt + event.text : event.text) << R"(,"logprobs":)";
    if (!offset) offset = text::count_characters(prompt);
    if (!logprobs_) {
      out << "null";
      return;
    }
    std::vector<const sampling::TokenReport*> reports;
    std::vector<std::int64_t> starts = prompt_offsets(event.prompt, prompt);
    for (const sampling::TokenReport& report : event.prompt) reports.push_back(&report);
    for (const sampling::TokenReport& report : event.tokens) {
      reports.push_back(&report);
      starts.push_back(*offset);
      if (!tokenizer_.is_special(report.token)) *offset += text::count_characters(tokenizer_.bytes_of(report.token));
    }
    out << R"({"tokens":)";
    out.array(reports, [&](const auto* report) { out.string(token_name(tokenizer_, report->token)); });
    out << R"(,"token_logprobs":)";
    out.array(reports, [&](const auto* report) { out.logprob(report->logprob); });
    out << R"(,"top_logprobs":)";
    out.array(reports, [&](const auto* report) { write_alternatives(*report, out); });
    out << R"(,"text_offset":)";
    out.array(starts, [&](std::int64_t start) { out << start; });
    out << "}";
  }

 private:
  // A start token, and the space that SentencePiece puts first, are among the tokens but not in the text.
  std::vector<std::int64_t> prompt_offsets(const std::vector<sampling::TokenReport>& reports,
                                           std::string_view rest) const {
    std::vector<std::int64_t> starts;
    std::int64_t offset = 0;
    for (const sampling::TokenReport& report : reports) {
      starts.push_back(offset);
      const bool special = tokenizer_.is_special(report.token);
      std::string piece =
          special ? token_name(tokenizer_, report.token) : std::string(tokenizer_.bytes_of(report.token));
      if (special && !rest.starts_with(piece)) continue;
      if (piece.starts_with(' ') && !rest.starts_with(piece)) piece.erase(0, 1);
      const std::string_view covered = rest.substr(0, piece.size());
      offset += text::count_characters(covered);
      rest.remove_prefix(covered.size());
    }
    return starts;
  }

  // As in OpenAI's replies, the token itself is always among them.
  void write_alternatives(const sampling::TokenReport& report, ReplyText& out) const {
    if (!report.logprob) {
      out << "null";
      return;
    }
    std::vector<sampling::TokenLogprob> chances = report.alternatives;
    chances.push_back({report.token, *report.logprob});
    std::set<std::string> written;
    for (const sampling::TokenLogprob& chance : chances) {
      const auto [name, is_new] = written.insert(token_name(tokenizer_, chance.token));
      if (!is_new) continue;
      out << (written.size() == 1 ? "{" : ",") << json_string(*name) << ":";
      out.logprob(chance.logprob);
    }
    out << "}";
  }

  const text::Tokenizer& tokenizer_;
  const std::vector<std::string> prompts_;
  const int samples_;
  const bool echo_;
  const bool logprobs_;
  // Per choice, once it has started: characters so far, counted from the start of the prompt.
  std::vector<std::optional<std::int64_t>> offsets_;
};

// Each is a string or an array of ids.
std::vector<const Json*> list_prompts(const Fields& fields, int samples) {
  static const Json kEmptyText = "";
  const Json* prompt = fields.find("prompt");
  if (prompt == nullptr) {
    if (fields.find("messages") != nullptr) fields.refuse("messages", "belongs to /v1/chat/completions; send 'prompt'");
    if (!fields.json().contains("prompt")) fields.refuse("prompt", "is required");
    return {&kEmptyText};
  }
  if (prompt->is_string()) return {prompt};
  if (!prompt->is_array()) fields.refuse("prompt", "must be a string, an array of token ids, or an array of either");
  if (prompt->empty()) fields.refuse("prompt", "is an empty array");
  if (prompt->front().is_number()) return {prompt};
  if (prompt->size() * samples > kMaxChoices) {
    fields.refuse("prompt", fmt::format("and 'n' make more than {} choices", kMaxChoices));
  }
  std::vector<const Json*> prompts;
  for (const Json& item : *prompt) prompts.push_back(&item);
  return prompts;
}

Tokens tokenize_prompt(const Fields& fields, const Json& prompt, const runtime::TextModel& model) {
  if (!prompt.is_string()) {
    Tokens tokens = read_token_ids(fields, "prompt", prompt, model);
    if (tokens.empty()) fields.refuse("prompt", "holds an empty array");
    return tokens;
  }
  const text::Tokenizer::Options options{.add_special = fields.boolean("add_special_tokens").value_or(true)};
  Tokens tokens = model.tokenizer.encode(prompt.get_ref<const std::string&>(), options);
  // No text at all is the start of a document, which follows an end token.
  if (tokens.empty() && !model.format.end_tokens().empty()) tokens.push_back(model.format.end_tokens().front());
  return tokens;
}

void add_infill_prompt(const Fields& fields, const Json& prefix, const std::string& suffix,
                       const runtime::TextModel& model, tasks::GenerationRequest& request) {
  if (!prefix.is_string()) fields.refuse("suffix", "needs a 'prompt' of text, not of token ids");
  runtime::InfillPrompt infill = model.format.fill_in_middle(prefix.get_ref<const std::string&>(), suffix);
  if (request.prompts.empty()) std::ranges::copy(infill.end_tokens, std::back_inserter(request.extra_end_tokens));
  request.prompts.push_back(std::move(infill.tokens));
}

}  // namespace

Prepared prepare_completion(Call& call) {
  const Json body = call.json();
  const Fields fields(body);
  const runtime::TextModel& model = read_text_model(call, fields);
  tasks::GenerationRequest request = read_generation(fields, model);
  request.max_tokens = read_token_limit(fields, /*takes_zero=*/true).value_or(16);
  if (const Json* schema = read_reply_schema(fields)) {
    call.reserve(kGrammarBytes);
    request.grammar = {model.format.grammar(*schema, call.reserver(), call.tenant())};
  }
  if (const Json* logprobs = fields.find("logprobs"); logprobs != nullptr && *logprobs != false) {
    request.top_logprobs = fields.integer("logprobs", 0, 20);
  }
  const bool echo = fields.boolean("echo").value_or(false);
  request.score_prompt = echo && request.top_logprobs;
  const std::string suffix = fields.text("suffix").value_or("");
  if (echo && !suffix.empty()) fields.refuse("echo", "cannot be used with 'suffix'");

  std::vector<std::string> texts;
  Bytes text_bytes = 0;
  for (const Json* prompt : list_prompts(fields, request.samples)) {
    if (suffix.empty()) {
      request.prompts.push_back(tokenize_prompt(fields, *prompt, model));
    } else {
      call.reserve(suffix.size() * sizeof(Token));
      add_infill_prompt(fields, *prompt, suffix, model, request);
    }
    std::string& text = texts.emplace_back();
    if (!echo && !request.top_logprobs) continue;
    if (!prompt->is_string()) call.reserve(decoding_bytes(model, request.prompts.back()));
    text = prompt->is_string() ? prompt->get<std::string>() : model.tokenizer.decode(request.prompts.back(), true);
    text_bytes += text.size();
  }
  auto format = std::make_unique<CompletionFormat>(model.tokenizer, request, std::move(texts), echo);
  GenerationReply reply = completion_reply(model, request, read_reply_options(fields), std::move(format), text_bytes);
  return prepare_generation(call, model, std::move(request), std::move(reply));
}

}  // namespace quire::server
