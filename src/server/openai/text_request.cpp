#include "server/openai/text_request.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "runtime/service.h"
#include "server/limits.h"
#include "server/openai/messages.h"

namespace quire::server {
namespace {

constexpr int kLargestCount = 1'000'000'000;

// Fields of OpenAI's API and of other servers that would change the answer.
struct Unsupported {
  const char* name;
  const char* advice = nullptr;
  double neutral = 0;  // a number that changes nothing
};

constexpr const char* kUseResponseFormat = "use 'response_format'";
constexpr Unsupported kUnsupported[] = {
    {"functions", "use 'tools'"},
    {"function_call", "use 'tool_choice'"},
    {"audio", "use /v1/audio/speech or /v1/realtime"},
    {"guided_json", kUseResponseFormat},
    {"guided_regex", kUseResponseFormat},
    {"guided_choice", kUseResponseFormat},
    {"guided_grammar", kUseResponseFormat},
    {"structured_outputs", kUseResponseFormat},
    {"grammar", kUseResponseFormat},
    {"json_schema", kUseResponseFormat},
    {"allowed_token_ids", "use 'logit_bias'"},
    {"bad_words", "use 'logit_bias'"},
    {"prompt_logprobs", "use 'echo' and 'logprobs' on /v1/completions"},
    {"truncate_prompt_tokens", "a prompt is never cut"},
    {"chat_template"},
    {"moderation", "quire has no moderation model"},
    {"include_stop_str_in_output"},
    {"use_beam_search"},
    {"min_tokens"},
    {"mirostat"},
    {"typical_p", nullptr, 1},
};

bool changes_nothing(const Json& value, double neutral) {
  if (value.is_number()) return value.get<double>() == neutral;
  if (value.is_boolean()) return !value.get<bool>();
  return value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
}

void refuse_unsupported(const Fields& fields) {
  for (const Unsupported& field : kUnsupported) {
    const Json* value = fields.find(field.name);
    if (value == nullptr || changes_nothing(*value, field.neutral)) continue;
    fields.refuse(field.name, field.advice ? fmt::format("is not supported: {}", field.advice) : "is not supported");
  }
  if (fields.find("web_search_options") != nullptr) fields.refuse("web_search_options", "is not supported");
  if (!fields.boolean("skip_special_tokens").value_or(true)) {
    fields.refuse("skip_special_tokens", "cannot be false: use 'return_token_ids' and /detokenize");
  }
  if (const Json* modalities = fields.find("modalities")) {
    if (!std::ranges::all_of(*modalities, [](const Json& kind) { return kind == "text"; })) {
      fields.refuse("modalities", "may hold only \"text\": use /v1/audio/speech or /v1/realtime for audio");
    }
  }
}

std::vector<std::string> read_stop(const Fields& fields) {
  std::vector<std::string> stop;
  const Json* value = fields.find("stop");
  if (value == nullptr) return stop;
  if (value->size() > kMaxStopStrings) fields.refuse("stop", fmt::format("has more than {} strings", kMaxStopStrings));
  // A single value iterates as itself.
  for (const Json& item : *value) {
    if (value->is_object() || !item.is_string()) fields.refuse("stop", "must be a string or an array of strings");
    const auto& text = item.get_ref<const std::string&>();
    if (text.size() > kMaxStopBytes) fields.refuse("stop", fmt::format("has a string above {} bytes", kMaxStopBytes));
    if (!text.empty()) stop.push_back(text);
  }
  return stop;
}

// `penalties` holds the defaults.
sampling::Penalties read_penalties(const Fields& fields, const runtime::TextModel& model,
                                   sampling::Penalties penalties) {
  penalties.frequency = fields.number("frequency_penalty", -2, 2).value_or(penalties.frequency);
  penalties.presence = fields.number("presence_penalty", -2, 2).value_or(penalties.presence);
  const char* repetition = fields.find("repetition_penalty") != nullptr ? "repetition_penalty" : "repeat_penalty";
  penalties.repetition = fields.number(repetition, 0.01, 100).value_or(penalties.repetition);
  const std::optional<Fields> bias = fields.object("logit_bias");
  if (!bias) return penalties;
  for (const auto& entry : bias->json().items()) {
    const std::string& key = entry.key();
    Token token = -1;
    const bool whole = std::from_chars(key.data(), key.data() + key.size(), token).ptr == key.data() + key.size();
    if (!whole || token < 0 || token >= model.vocabulary) {
      fields.refuse("logit_bias", fmt::format("has the key '{}', which is not a token id from 0 to {}",
                                              excerpt(key, 40), model.vocabulary - 1));
    }
    if (const auto amount = bias->number(key, -100, 100)) penalties.bias[token] = *amount;
  }
  return penalties;
}

std::optional<std::uint64_t> read_seed(const Fields& fields) {
  using Range = std::numeric_limits<std::int64_t>;
  const Json* seed = fields.find("seed");
  if (seed != nullptr && seed->is_number_unsigned()) return seed->get<std::uint64_t>();
  return fields.integer("seed", Range::min(), Range::max());
}

std::optional<int> read_one_token_limit(const Fields& fields, std::string_view name, bool takes_zero) {
  const Json* value = fields.find(name);
  if (value == nullptr) return std::nullopt;
  const bool is_huge = *value == "inf" || (value->is_number() && value->get<double>() >= kLargestCount);
  // To llama.cpp and Ollama, -2 is "until the context is full".
  const bool is_sentinel = *value == -1 || (*value == -2 && name.ends_with("_predict")) || (*value == 0 && !takes_zero);
  if (is_huge || is_sentinel) return kLargestCount;
  const std::optional<std::int64_t> count = as_integer(*value);
  if (!count || *count < 0)
    fields.refuse(name, "must be a count of tokens, or -1 for no limit, not " + describe(*value));
  return count;
}

std::optional<std::string> read_reasoning_effort(const Fields& fields) {
  // The second is the spelling of OpenAI's Responses API, which gateways also take in a chat.
  const bool is_nested = fields.find("reasoning_effort") == nullptr && fields.find("reasoning") != nullptr &&
                         fields.find("reasoning")->is_object();
  const Fields owner = is_nested ? fields.required_object("reasoning") : fields;
  const char* name = is_nested ? "effort" : "reasoning_effort";
  std::optional<std::string> effort = owner.text(name);
  const std::string problem = effort ? text::reasoning_effort_problem(*effort) : "";
  if (!problem.empty()) owner.refuse(name, problem);
  return effort;
}

// No open model has a switch for it, so it is put in words.
std::string verbosity_instructions(const Fields& fields) {
  const std::string verbosity = fields.text("verbosity").value_or("medium");
  if (verbosity == "low") return "Keep your answers brief.";
  if (verbosity == "high") return "Give detailed answers.";
  if (verbosity != "medium") fields.refuse("verbosity", "must be low, medium or high");
  return {};
}

void read_tool_choice(const Fields& fields, runtime::ChatOptions& options) {
  const Json* choice = fields.find("tool_choice");
  if (choice == nullptr || *choice == "auto") return;
  const auto allow = [&](const Fields& tool) {
    options.allowed_tools.push_back(tool.required_object("function").required_text("name"));
  };
  const auto type = choice->is_object() ? fields.required_object("tool_choice").text("type") : std::nullopt;
  if (*choice == "none" || *choice == "required") {
    options.tool_choice = *choice == "none" ? runtime::ToolChoice::none : runtime::ToolChoice::required;
  } else if (type == "function") {
    options.tool_choice = runtime::ToolChoice::required;
    allow(fields.required_object("tool_choice"));
  } else if (type == "allowed_tools") {
    const Fields allowed = fields.required_object("tool_choice").required_object("allowed_tools");
    const std::string mode = allowed.required_text("mode");
    if (mode != "auto" && mode != "required") allowed.refuse("mode", "must be auto or required");
    if (mode == "required") options.tool_choice = runtime::ToolChoice::required;
    std::ranges::for_each(allowed.objects("tools"), allow);
    if (options.allowed_tools.empty()) allowed.refuse("tools", "must name a tool");
  } else {
    fields.refuse("tool_choice",
                  R"(must be "none", "auto", "required" or an object of type function or allowed_tools)");
  }
}

}  // namespace

const runtime::TextModel& read_text_model(Call& call, const Fields& fields) {
  const runtime::TextModel& model = call.model<runtime::TextModel>(fields.text("model").value_or(""));
  call.set_model(model);
  // Either may compile a schema.
  if (fields.find("response_format") || fields.find("tools")) call.reserve(kGrammarBytes);
  return model;
}

tasks::GenerationRequest read_generation(const Fields& fields, const runtime::TextModel& model) {
  refuse_unsupported(fields);
  tasks::GenerationRequest request;
  request.samples = fields.integer("n", 1, kMaxSamples).value_or(1);
  if (const auto best_of = fields.integer("best_of", 1, kMaxSamples); best_of > request.samples) {
    fields.refuse("best_of", "is not supported above 'n': ask for more choices with 'logprobs', and pick one");
  }
  tasks::apply_sampling_defaults(model, request);
  sampling::Sampling& sampling = request.sampling;
  sampling.temperature = fields.number("temperature", 0, 2).value_or(sampling.temperature);
  sampling.top_p = fields.number("top_p", 0, 1).value_or(sampling.top_p);
  sampling.min_p = fields.number("min_p", 0, 1).value_or(sampling.min_p);
  // Clients of other servers send 0 or -1 for no limit.
  if (const auto top_k = fields.integer("top_k", -1, kLargestCount)) sampling.top_k = top_k > 0 ? top_k : std::nullopt;
  request.penalties = read_penalties(fields, model, request.penalties);
  request.seed = read_seed(fields);
  request.stop = read_stop(fields);
  if (const Json* ids = fields.find("stop_token_ids")) {
    request.extra_end_tokens = read_token_ids(fields, "stop_token_ids", *ids, model);
    if (ids->size() > kMaxStopStrings) {
      fields.refuse("stop_token_ids", fmt::format("has more than {} ids", kMaxStopStrings));
    }
  }
  request.ignore_eos = fields.boolean("ignore_eos").value_or(false);
  return request;
}

ReplyOptions read_reply_options(const Fields& fields) {
  ReplyOptions options;
  options.stream = fields.boolean("stream").value_or(false);
  if (const auto stream = fields.object("stream_options")) {
    options.include_usage = stream->boolean("include_usage").value_or(false);
  }
  options.return_token_ids = fields.boolean("return_token_ids").value_or(false);
  return options;
}

std::optional<int> read_token_limit(const Fields& fields, bool takes_zero) {
  std::optional<int> limit;
  // OpenAI's two names, then those of other servers. The first wins, and all are checked.
  for (const char* name :
       {"max_completion_tokens", "max_tokens", "max_output_tokens", "max_new_tokens", "n_predict", "num_predict"}) {
    const std::optional<int> given = read_one_token_limit(fields, name, takes_zero);
    if (!limit) limit = given;
  }
  return limit;
}

const Json* read_reply_schema(const Fields& fields) {
  static const Json kAnyObject{{"type", "object"}};
  const std::optional<Fields> format = fields.object("response_format");
  const std::string type = format ? format->required_text("type") : "text";
  if (!format || type == "text") return nullptr;
  if (type != "json_object" && type != "json_schema")
    format->refuse("type", "must be text, json_object or json_schema");
  // llama.cpp's clients put the schema beside the type.
  if (const Json* schema = format->find("schema")) return schema;
  if (type == "json_object") return &kAnyObject;
  const Fields wrapper = format->required_object("json_schema");
  if (const Json* schema = wrapper.find("schema")) return schema;
  for (const char* keyword : {"type", "properties", "$ref", "anyOf", "oneOf", "allOf", "items", "enum"}) {
    if (wrapper.find(keyword)) wrapper.refuse("schema", fmt::format("is missing: '{}' belongs inside it", keyword));
  }
  return &kAnyObject;
}

runtime::ChatPrompt read_chat_prompt(Call& call, const Fields& fields, const runtime::TextModel& model) {
  runtime::ChatOptions options;
  options.reserve = call.reserver();
  options.tenant = call.tenant();
  options.context = model.context;
  read_tool_choice(fields, options);
  options.reply_schema = read_reply_schema(fields);
  options.parallel_tool_calls = fields.boolean("parallel_tool_calls").value_or(true);
  options.default_system_prompt = model.defaults.system_prompt;
  options.instructions = verbosity_instructions(fields);
  if (const auto variables = fields.object("chat_template_kwargs")) options.prompt.variables = &variables->json();
  options.prompt.reasoning_effort = read_reasoning_effort(fields);
  options.prompt.add_generation_prompt = fields.boolean("add_generation_prompt");
  options.prompt.continue_final_message = fields.boolean("continue_final_message");
  const std::vector<text::Message> messages = read_messages(fields.required("messages"));
  const std::vector<text::Tool> tools = read_tools(fields.find("tools"));
  options.tools = tools;
  return model.format.chat(messages, options);
}

Tokens read_token_ids(const Fields& fields, std::string_view name, const Json& ids, const runtime::ServedModel& model) {
  if (!ids.is_array()) fields.refuse(name, "must be an array of token ids, not " + describe(ids));
  Tokens tokens;
  tokens.reserve(ids.size());
  for (const Json& id : ids) {
    const std::int64_t token = as_integer(id).value_or(-1);
    if (token < 0 || token >= model.vocabulary) {
      fields.refuse(name,
                    fmt::format("holds {}, which is not a token id from 0 to {}", describe(id), model.vocabulary - 1));
    }
    tokens.push_back(static_cast<Token>(token));
  }
  return tokens;
}

Bytes decoding_bytes(const runtime::ServedModel& model, std::span<const Token> tokens) {
  constexpr Bytes kCopies = 16;  // of each byte: a few strings, and up to six for an escape
  Bytes bytes = 0;
  for (const Token token : tokens) bytes += std::max<Bytes>(model.tokenizer.bytes_of(token).size(), 4);
  return kCopies * bytes;
}

std::string json_array(std::span<const Token> tokens) { return fmt::format("[{}]", fmt::join(tokens, ",")); }

}  // namespace quire::server
