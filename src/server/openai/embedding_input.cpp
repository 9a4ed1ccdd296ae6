#include "server/openai/embedding_input.h"

#include <fmt/ranges.h>

#include <limits>
#include <map>

#include "text/utf8.h"

namespace quire::server {
namespace {

constexpr std::string_view kLangChainRemedy =
    "Send text: in LangChain, give OpenAIEmbeddings check_embedding_ctx_length=False";

std::string prompt_named(const Fields& fields, const runtime::EmbeddingModel& model, const std::string& name) {
  const std::map<std::string, std::string>& prompts = model.format.modules().prompts;
  if (prompts.contains(name)) return prompts.at(name);
  std::vector<std::string_view> names;
  names.reserve(prompts.size());
  for (const auto& [known, prompt] : prompts) names.push_back(known);
  fields.refuse("prompt_name", fmt::format("is not a prompt of {}, which has {}", model.name,
                                           names.empty() ? "none: put any prefix in the text"
                                                         : fmt::to_string(fmt::join(names, ", "))));
}

// `input_type` says what a text is for, which a model without such a prompt does not need to know.
std::optional<std::string> read_asked_prompt(const Fields& fields, const runtime::EmbeddingModel& model) {
  static const std::vector<std::string> kQueryNames{"query"};
  static const std::vector<std::string> kDocumentNames{"document", "passage", "corpus"};
  static const std::map<std::string, std::vector<std::string>> kNamesByType{
      {"query", kQueryNames},        {"search_query", kQueryNames},       {"document", kDocumentNames},
      {"passage", kDocumentNames},   {"search_document", kDocumentNames}, {"classification", {"classification"}},
      {"clustering", {"clustering"}}};
  if (const std::optional<std::string> name = fields.text("prompt_name")) return prompt_named(fields, model, *name);
  const std::optional<std::string> type = fields.text("input_type");
  if (!type) return std::nullopt;
  if (!kNamesByType.contains(*type)) {
    fields.refuse("input_type",
                  "must be query, search_query, document, search_document, passage, classification or clustering");
  }
  const std::map<std::string, std::string>& prompts = model.format.modules().prompts;
  for (const std::string& name : kNamesByType.at(*type)) {
    if (prompts.contains(name)) return prompts.at(name);
  }
  return std::nullopt;
}

}  // namespace

std::vector<EmbeddingItem> list_embedding_items(const Fields& fields) {
  const Json& input = fields.required("input");
  if (input.is_array() && input.empty()) fields.refuse("input", "is an empty array");
  if (!input.is_array() || input.front().is_number()) return {{.value = &input, .name = "input"}};
  if (input.size() > kMaxPooledInputs)
    fields.refuse("input", fmt::format("has {} items, and may have at most {}", input.size(), kMaxPooledInputs));
  std::vector<EmbeddingItem> items;
  for (const Json& item : input) items.push_back({.value = &item, .name = fmt::format("input[{}]", items.size())});
  return items;
}

EmbeddingItemReader::EmbeddingItemReader(Call& call, const Fields& fields, const runtime::EmbeddingModel& model,
                                         runtime::LengthRule rule, bool as_openai)
    : call_(call),
      fields_(fields),
      model_(model),
      rule_(rule),
      as_openai_(as_openai),
      add_special_(fields.boolean("add_special_tokens")),
      format_(add_special_.value_or(true) ? model.format : model.format.without_special_tokens()),
      asked_prompt_(read_asked_prompt(fields, model)) {}

runtime::FittedInput EmbeddingItemReader::read(const EmbeddingItem& item) {
  const std::string& prompt = asked_prompt_ ? *asked_prompt_ : format_.modules().default_prompt;
  if (item.value->is_string()) return format_.fit_text(prompt, item.value->get_ref<const std::string&>(), rule_);
  if (!item.value->is_array())
    fields_.refuse(item.name, "must be a string or an array of token ids, not " + describe(*item.value));
  if (item.value->empty()) fields_.refuse(item.name, "is an empty array");
  return as_openai_ ? format_.fit_text(prompt, text_of_openai_ids(item), rule_) : read_own_ids(item);
}

Tokens EmbeddingItemReader::ids_in(const EmbeddingItem& item) const {
  Tokens tokens;
  tokens.reserve(item.value->size());
  for (const Json& id : *item.value) {
    const std::int64_t token = as_integer(id).value_or(-1);
    if (token < 0 || token > std::numeric_limits<Token>::max())
      fields_.refuse(item.name, fmt::format("holds {}, which is not a token id", describe(id)));
    tokens.push_back(static_cast<Token>(token));
  }
  return tokens;
}

// LangChain sends cl100k's ids under any name. The model's own are known by the special tokens round them.
runtime::FittedInput EmbeddingItemReader::read_own_ids(const EmbeddingItem& item) const {
  const Tokens tokens = ids_in(item);
  const std::optional<std::span<const Token>> text = add_special_ ? tokens : format_.inside_special_tokens(tokens);
  if (!text) {
    fields_.refuse(
        item.name,
        fmt::format("holds token ids without the special tokens that {} puts round a text, so they may be of "
                    "another vocabulary. {}. If they are this model's, send \"add_special_tokens\": true, or "
                    "false to have them read as they are",
                    model_.name, kLangChainRemedy));
  }
  for (const Token token : tokens) {
    if (token < model_.vocabulary) continue;
    fields_.refuse(item.name,
                   fmt::format("holds {}, which is not a token id from 0 to {}", token, model_.vocabulary - 1));
  }
  if (asked_prompt_ && !asked_prompt_->empty())
    fields_.refuse(item.name, "holds token ids, and a prompt can be put only before text");
  return format_.fit_tokens(*text, rule_);
}

std::string EmbeddingItemReader::text_of_openai_ids(const EmbeddingItem& item) {
  constexpr Bytes kBytesPerTextByte = 32;  // its copies, its tokens, and merging it should it be one word
  constexpr Bytes kTextStep = 16 * kKiB;
  const Tokens tokens = ids_in(item);
  if (model_.format.inside_special_tokens(tokens)) {
    fields_.refuse(item.name,
                   fmt::format("looks like token ids of {0}, and 'model' names one of OpenAI's, whose ids are "
                               "others. If they are those of {0}, give that name. {1}",
                               model_.name, kLangChainRemedy));
  }
  if (!cl100k_) cl100k_ = Cl100k::from_tiktoken_cache(call_.reserver());
  if (!cl100k_) {
    fields_.refuse(item.name,
                   fmt::format("holds token ids of OpenAI's vocabulary, cl100k_base, which {} does not share. "
                               "{}. Or start quire with TIKTOKEN_CACHE_DIR set to a copy of the client's "
                               "tiktoken cache",
                               model_.name, kLangChainRemedy));
  }
  std::string text;
  for (const Token token : tokens) {
    if (token >= Cl100k::kSize)
      fields_.refuse(item.name, fmt::format("holds {}, which is not the id of a text in cl100k_base", token));
    text += cl100k_->bytes_of(token);
    // A token may be 128 bytes, so the body's size does not foretell this.
    if (text.size() <= reserved_text_) continue;
    call_.reserve(kBytesPerTextByte * kTextStep);
    reserved_text_ += kTextStep;
  }
  // A client that divides a long list of ids may do so within a character.
  return text::valid_utf8(text);
}

}  // namespace quire::server
