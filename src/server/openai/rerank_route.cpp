#include <algorithm>
#include <limits>

#include "server/openai/pooled_request.h"
#include "server/openai/routes.h"
#include "tasks/embed/ranking.h"

namespace quire::server {
namespace {

// Far more than any model reads.
constexpr Bytes kMaxQueryBytes = 64 * kKiB;

struct RerankReply {
  void operator()(Exchange& exchange, std::span<const float> logits) const {
    std::vector<tasks::RankedDocument> ranked = tasks::rank_documents(logits, by_sigmoid);
    ranked.resize(std::min(ranked.size(), top_n));
    exchange.begin("application/json", Exchange::Delivery::whole);
    exchange.write(fmt::format(R"({{"id":{},"object":"list","model":{},"results":[)", json_string(exchange.id()),
                               json_string(model.name)));
    for (const tasks::RankedDocument& document : ranked) {
      Json result{{"index", document.index}, {"relevance_score", document.score}};
      if (!texts.empty()) result["document"]["text"] = texts[document.index];
      exchange.write(fmt::format("{}{}", &document == ranked.data() ? "" : ",", to_text(result)));
    }
    exchange.write(fmt::format(R"(],"usage":{}}})", pooled_usage(tokens)));
    exchange.end();
  }

  const runtime::RerankModel& model;
  bool by_sigmoid;
  std::size_t top_n;
  std::vector<std::string> texts;  // [document]; empty unless they are returned
  std::int64_t tokens = 0;
};

// A string, or an object that holds one as `text`.
std::string text_of_document(const Fields& fields, const Json& document, const std::string& name) {
  if (document.is_string()) return document.get<std::string>();
  if (!document.is_object())
    fields.refuse(name, "must be a string or an object with 'text', not " + describe(document));
  return Fields(document, name).required_text("text");
}

const Json& list_documents(const Fields& fields) {
  const Json& documents = fields.required("documents");
  if (!documents.is_array()) fields.refuse("documents", "must be an array, not " + describe(documents));
  if (documents.size() > kMaxPooledInputs)
    fields.refuse("documents",
                  fmt::format("has {} items, and may have at most {}", documents.size(), kMaxPooledInputs));
  const Json* ranked_fields = fields.find("rank_fields");
  if (ranked_fields != nullptr && *ranked_fields != Json::array({"text"}))
    fields.refuse("rank_fields", "is not supported: only a document's 'text' is read");
  return documents;
}

}  // namespace

Prepared prepare_rerank(Call& call) {
  constexpr int kAnyCount = std::numeric_limits<int>::max();
  const Json body = call.json();
  const Fields fields(body);
  const auto& model = call.model<runtime::RerankModel>(fields.text("model").value_or(""));
  call.set_model(model);
  const std::string query = text_of_document(fields, fields.required("query"), "query");
  if (query.size() > kMaxQueryBytes)
    fields.refuse("query", fmt::format("has {} bytes, and may have at most {}", query.size(), kMaxQueryBytes));

  using enum runtime::LengthRule::Excess;
  // Cohere's way to ask for a cut.
  const std::optional<int> document_tokens = fields.integer("max_tokens_per_doc", 1, kAnyCount);
  const runtime::LengthRule rule = read_length_rule(call, fields, model, document_tokens ? drop_end : refuse);
  if (rule.excess != refuse && rule.excess != drop_end)
    fields.refuse("truncate", "can cut only the end of a query or a document");
  const bool returns_documents = fields.boolean("return_documents").value_or(false);
  // The second is Voyage's name for it.
  const std::int64_t top_n =
      fields.integer("top_n", 0, kAnyCount).value_or(fields.integer("top_k", 0, kAnyCount).value_or(0));
  RerankReply reply{
      .model = model,
      .by_sigmoid = model.format.modules().scores_by_sigmoid && !fields.boolean("raw_scores").value_or(false),
      .top_n = static_cast<std::size_t>(top_n == 0 ? kAnyCount : top_n)};

  PooledInputs inputs(call, model, rule);
  const Json& documents = list_documents(fields);
  // A search that found nothing is no error.
  if (documents.empty()) return {.start = [reply](const ExchangePtr& exchange) { reply(*exchange, {}); }};
  const Tokens query_tokens = model.format.query_tokens(query);
  Bytes text_bytes = 0;
  Bytes longest_text = 0;
  for (std::size_t index = 0; index < documents.size(); ++index) {
    const std::string name = fmt::format("documents[{}]", index);
    std::string text = text_of_document(fields, documents[index], name);
    inputs.add(model.format.fit_pair(query_tokens, text, rule, document_tokens), name,
               fmt::format("'{}' with the query", name));
    if (!returns_documents) continue;
    text_bytes += sizeof(std::string) + text.size();
    longest_text = std::max<Bytes>(longest_text, text.size());
    reply.texts.push_back(std::move(text));
  }
  reply.tokens = inputs.tokens();
  // One document at a time is copied, and then held twice with its escapes, each of up to six bytes.
  constexpr Bytes kBytesPerWrittenByte = 13;
  return std::move(inputs).prepare(std::move(reply), text_bytes + kBytesPerWrittenByte * longest_text);
}

}  // namespace quire::server
