#pragma once

#include <ctime>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace quire::text::jinja {

struct Statement;

// A template in the part of Jinja that chat templates use, set up as transformers does. Threads may share it.
class Template {
 public:
  // Errors, here and in render(), give the line.
  explicit Template(std::string_view source);

  // `variables` is an object. `now` is what strftime_now() prints, in local time.
  std::string render(const nlohmann::ordered_json& variables, std::time_t now = std::time(nullptr)) const;

 private:
  std::shared_ptr<const std::vector<Statement>> statements_;
};

// Python's json.dumps(value, ensure_ascii=False), which is how templates print JSON.
std::string python_json(const nlohmann::ordered_json& value);

}  // namespace quire::text::jinja
