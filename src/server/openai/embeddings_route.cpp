#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <iterator>
#include <utility>

#include "runtime/openai_model_names.h"
#include "server/body/base64.h"
#include "server/openai/embedding_input.h"
#include "server/openai/routes.h"
#include "tasks/embed/embedding.h"

namespace quire::server {
namespace {

// A reply is written in pieces of about this size.
constexpr Bytes kEmbeddingsPieceBytes = 32 * kKiB;
// The longest that a float is as text, with its comma, and two copies of it in binary.
constexpr Bytes kBytesPerReplyFloat = 16 + 2 * sizeof(float);

struct EmbeddingsReply {
  void operator()(Exchange& exchange, std::span<const float> vectors) const {
    exchange.begin("application/json", Exchange::Delivery::whole);
    std::string text = R"({"object":"list","data":[)";
    for (std::size_t index = 0; index < windows.size(); ++index) {
      const std::size_t floats = windows[index] * model.dimensions;
      fmt::format_to(std::back_inserter(text), R"({}{{"object":"embedding","index":{},"embedding":)",
                     index == 0 ? "" : ",", index);
      append_vector(text, tasks::embedding_of(vectors.first(floats), windows[index], form));
      text += '}';
      vectors = vectors.subspan(floats);
      if (text.size() >= kEmbeddingsPieceBytes) exchange.write(std::exchange(text, {}));
    }
    exchange.write(fmt::format(R"({}],"model":{},"usage":{}{}}})", text, json_string(model.name), pooled_usage(tokens),
                               warnings()));
    exchange.end();
  }

  void append_vector(std::string& text, std::span<const float> vector) const {
    if (in_base64) {
      static_assert(std::endian::native == std::endian::little);
      text += '"';
      text += to_base64({reinterpret_cast<const char*>(vector.data()), vector.size_bytes()});
      text += '"';
      return;
    }
    // The shortest digits that give the same float. A whole number gets a point, or a client would read an integer.
    char separator = '[';
    for (const float value : vector) {
      std::array<char, 32> digits{};
      const std::string_view number(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
      text += std::exchange(separator, ',');
      text += number;
      if (number.find_first_of(".e") == std::string_view::npos) text += ".0";
    }
    text += ']';
  }

  std::string warnings() const {
    const auto averaged = std::ranges::count_if(windows, [](std::size_t count) { return count > 1; });
    if (averaged == 0) return {};
    const std::string warning = fmt::format(
        "{} of the inputs had more than {} tokens, so each of those was read in windows, whose vectors were averaged",
        averaged, limit);
    return fmt::format(R"(,"warnings":[{}])", json_string(warning));
  }

  const runtime::EmbeddingModel& model;
  tasks::EmbeddingForm form;
  bool in_base64;
  int limit;
  std::vector<std::size_t> windows;  // [input]: how many it was read in
  std::int64_t tokens = 0;
};

bool asks_for_base64(const Fields& fields) {
  const std::string format = fields.text("encoding_format").value_or("float");
  if (format != "float" && format != "base64") fields.refuse("encoding_format", R"(must be "float" or "base64")");
  return format == "base64";
}

// OpenAI's vectors have unit length, and so does any that is shortened.
tasks::EmbeddingForm read_embedding_form(const Fields& fields, const runtime::EmbeddingModel& model, bool as_openai) {
  const std::optional<std::int64_t> dimensions = fields.integer("dimensions", 1, model.dimensions);
  const bool usually_unit = model.format.modules().normalizes || as_openai || dimensions.has_value();
  return {.dimensions = static_cast<int>(dimensions.value_or(model.dimensions)),
          .unit_length = fields.boolean("normalize").value_or(usually_unit)};
}

}  // namespace

Prepared prepare_embeddings(Call& call) {
  const Json body = call.json();
  const Fields fields(body);
  const std::string name = fields.text("model").value_or("");
  const auto& model = call.model<runtime::EmbeddingModel>(name);
  call.set_model(model);
  // A client that names one of OpenAI's models has sized its texts for that, and cannot know this model's limit.
  const bool as_openai = runtime::is_openai_embedding_name(name);
  using enum runtime::LengthRule::Excess;
  const runtime::LengthRule rule = read_length_rule(call, fields, model, as_openai ? further_windows : refuse);
  EmbeddingsReply reply{.model = model,
                        .form = read_embedding_form(fields, model, as_openai),
                        .in_base64 = asks_for_base64(fields),
                        .limit = rule.limit};

  EmbeddingItemReader reader(call, fields, model, rule, as_openai);
  PooledInputs inputs(call, model, rule);
  for (const EmbeddingItem& item : list_embedding_items(fields)) {
    runtime::FittedInput fitted = reader.read(item);
    reply.windows.push_back(fitted.windows.size());
    inputs.add(std::move(fitted), item.name, fmt::format("'{}'", item.name));
  }
  reply.tokens = inputs.tokens();
  // A string doubles as it grows.
  const Bytes reply_bytes = 2 * (kEmbeddingsPieceBytes + kBytesPerReplyFloat * model.dimensions);
  return std::move(inputs).prepare(std::move(reply), reply_bytes);
}

}  // namespace quire::server
