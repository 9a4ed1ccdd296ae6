#include "execution/onnx/onnx_graph.h"

#include <algorithm>
#include <optional>
#include <protozero/pbf_reader.hpp>

#include "base/error.h"

// An ONNX file is one protobuf message, nearly all of which is weights. So the messages that hold those are walked
// field by field on the disk, and only the small ones are read whole. The field numbers are onnx.proto's.
namespace quire::execution {
namespace {

using protozero::pbf_wire_type;

constexpr std::uint32_t kModelGraph = 7;
constexpr std::uint32_t kGraphNode = 1;
constexpr std::uint32_t kGraphTensor = 5;
constexpr std::uint32_t kTensorDimensions = 1;
constexpr std::uint32_t kTensorType = 2;
constexpr std::uint32_t kTensorFloats = 4;
constexpr std::uint32_t kTensorName = 8;
constexpr std::uint32_t kTensorRawData = 9;
constexpr std::uint32_t kNodeInput = 1;
constexpr std::uint32_t kNodeOperation = 4;
constexpr std::uint32_t kNodeAttribute = 5;
constexpr std::uint32_t kAttributeName = 1;
constexpr std::uint32_t kAttributeIntegers = 8;
constexpr std::uint64_t kOnnxFloatType = 1;

constexpr Bytes kOnnxWindowBytes = 16 * kKiB;
// A node that is larger holds a constant or a graph, and so is no layer.
constexpr Bytes kLargestOnnxNode = 2 * kKiB;
constexpr Bytes kLongestOnnxName = kKiB;
constexpr std::size_t kMostOnnxDimensions = 8;
constexpr std::size_t kMostGraphFields = 200'000;
constexpr std::size_t kMostTensorFields = 64;
// Of the nodes that are kept, and of the tensors.
constexpr std::size_t kMostOnnxLayers = 10'000;

struct ByteRange {
  Bytes first;
  Bytes end;
  Bytes size() const { return end - first; }
};

struct OnnxField {
  std::uint32_t number;
  std::optional<std::uint64_t> integer;
  std::optional<ByteRange> contents;  // of a string, a message or a packed list
};

bool next_is(const protozero::pbf_reader& message, std::uint32_t number, pbf_wire_type type) {
  return message.tag() == number && message.wire_type() == type;
}

void read_attribute(protozero::pbf_reader attribute, OnnxNode& node) {
  std::string name;
  std::optional<std::int64_t> first;
  while (attribute.next()) {
    if (next_is(attribute, kAttributeName, pbf_wire_type::length_delimited)) {
      name = attribute.get_string();
    } else if (!first && next_is(attribute, kAttributeIntegers, pbf_wire_type::varint)) {
      first = attribute.get_int64();
    } else if (!first && next_is(attribute, kAttributeIntegers, pbf_wire_type::length_delimited)) {
      if (const auto list = attribute.get_packed_int64(); !list.empty()) first = list.front();
    } else {
      attribute.skip();
    }
  }
  if (name == "strides") node.stride = first.value_or(1);
  if (name == "dilations") node.dilation = first.value_or(1);
}

OnnxNode parse_node(std::string_view bytes) {
  OnnxNode node;
  for (protozero::pbf_reader message(bytes.data(), bytes.size()); message.next();) {
    if (next_is(message, kNodeInput, pbf_wire_type::length_delimited)) {
      node.inputs.push_back(message.get_string());
    } else if (next_is(message, kNodeOperation, pbf_wire_type::length_delimited)) {
      node.operation = message.get_string();
    } else if (next_is(message, kNodeAttribute, pbf_wire_type::length_delimited)) {
      read_attribute(message.get_message(), node);
    } else {
      message.skip();
    }
  }
  return node;
}

// Empty if it overflows.
std::optional<Bytes> bytes_of_floats(const std::vector<std::int64_t>& shape) {
  Bytes bytes = sizeof(float);
  for (const std::int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) return std::nullopt;
  }
  return bytes;
}

class OnnxWalker {
 public:
  OnnxWalker(const std::string& origin, Bytes file_bytes, const OnnxBytes& read)
      : origin_(origin), file_bytes_(file_bytes), read_(read) {}

  OnnxGraph read_model(const std::function<bool(const OnnxNode&)>& is_wanted) {
    if (view({0, std::min(file_bytes_, kOnnxWindowBytes)}).starts_with("version https://git-lfs"))
      reject("{} is a Git LFS pointer: run `git lfs pull` in its folder", origin_);
    std::optional<ByteRange> graph_range;
    for_each_field({0, file_bytes_}, kMostGraphFields, [&](const OnnxField& field) {
      if (field.number == kModelGraph) graph_range = field.contents;
    });
    if (!graph_range) refuse("it holds no graph");
    OnnxGraph graph;
    for_each_field(*graph_range, kMostGraphFields, [&](const OnnxField& field) {
      if (!field.contents) return;
      if (field.number == kGraphTensor) read_tensor(*field.contents, graph.tensors);
      if (field.number == kGraphNode && field.contents->size() <= kLargestOnnxNode) {
        if (OnnxNode node = parse_node(view(*field.contents)); is_wanted(node)) graph.nodes.push_back(std::move(node));
      }
      if (std::max(graph.nodes.size(), graph.tensors.size()) > kMostOnnxLayers)
        reject("{} has more than {} layers or tensors", origin_, kMostOnnxLayers);
    });
    return graph;
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    reject("{} is damaged, or is not an ONNX file: {}", origin_, cause);
  }

 private:
  // Until the next call.
  std::string_view view(ByteRange range) {
    if (range.first < window_start_ || range.end > window_start_ + window_.size()) {
      window_start_ = range.first;
      window_ = read_(range.first, std::min(std::max(range.size(), kOnnxWindowBytes), file_bytes_ - range.first));
    }
    return std::string_view(window_).substr(range.first - window_start_, range.size());
  }

  std::uint64_t take_varint(ByteRange& rest) {
    const std::string_view bytes =
        view({rest.first, std::min<Bytes>(rest.end, rest.first + protozero::max_varint_length)});
    const char* next = bytes.data();
    const std::uint64_t value = protozero::decode_varint(&next, bytes.data() + bytes.size());
    rest.first += next - bytes.data();
    return value;
  }

  ByteRange take_bytes(ByteRange& rest, Bytes count) const {
    if (count > rest.size()) refuse(fmt::format("it is cut short, in the field at byte {}", rest.first));
    rest.first += count;
    return {rest.first - count, rest.first};
  }

  OnnxField take_field(ByteRange& rest) {
    const std::uint64_t key = take_varint(rest);
    OnnxField field{.number = static_cast<std::uint32_t>(key >> 3)};
    const auto type = static_cast<pbf_wire_type>(key & 7);
    if (field.number != 0 && type == pbf_wire_type::varint) {
      field.integer = take_varint(rest);
    } else if (field.number != 0 && type == pbf_wire_type::length_delimited) {
      const Bytes size = take_varint(rest);
      field.contents = take_bytes(rest, size);
    } else if (field.number != 0 && (type == pbf_wire_type::fixed32 || type == pbf_wire_type::fixed64)) {
      take_bytes(rest, type == pbf_wire_type::fixed32 ? 4 : 8);
    } else {
      refuse(fmt::format("no field starts before byte {}", rest.first));
    }
    return field;
  }

  void for_each_field(ByteRange message, std::size_t most, const std::function<void(const OnnxField&)>& take) {
    for (std::size_t count = 0; message.size() > 0; ++count) {
      if (count == most) refuse(fmt::format("one of its messages has more than {} fields", most));
      take(take_field(message));
    }
  }

  void read_dimensions(const OnnxField& field, std::vector<std::int64_t>& shape) {
    if (field.integer) shape.push_back(static_cast<std::int64_t>(*field.integer));
    for (ByteRange rest = field.contents.value_or(ByteRange{}); rest.size() > 0 && shape.size() <= kMostOnnxDimensions;)
      shape.push_back(static_cast<std::int64_t>(take_varint(rest)));
    if (shape.size() > kMostOnnxDimensions)
      refuse(fmt::format("a tensor has more than {} dimensions", kMostOnnxDimensions));
  }

  void read_tensor(ByteRange message, TensorInfos& tensors) {
    std::string name;
    std::vector<std::int64_t> shape;
    std::uint64_t type = 0;
    std::optional<ByteRange> data;
    for_each_field(message, kMostTensorFields, [&](const OnnxField& field) {
      if (field.number == kTensorDimensions) read_dimensions(field, shape);
      if (field.number == kTensorType) type = field.integer.value_or(0);
      if (field.number == kTensorRawData || field.number == kTensorFloats) data = field.contents;
      if (field.number == kTensorName && field.contents && field.contents->size() <= kLongestOnnxName)
        name = view(*field.contents);
    });
    // Names go into messages.
    std::ranges::replace_if(
        name, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
    TensorInfo tensor{.dtype = fmt::format("of ONNX's type {}", type), .shape = shape, .offset = 0, .bytes = 0};
    if (type == kOnnxFloatType && !data) tensor.dtype = "kept outside the file";
    if (type == kOnnxFloatType && data) {
      if (bytes_of_floats(shape) != data->size()) refuse(fmt::format("the data of {} do not fill its shape", name));
      tensor = {.dtype = "F32", .shape = shape, .offset = data->first, .bytes = data->size()};
    }
    if (!tensors.emplace(name, std::move(tensor)).second) refuse(fmt::format("it holds a second tensor {}", name));
  }

  const std::string& origin_;
  const Bytes file_bytes_;
  const OnnxBytes& read_;
  Bytes window_start_ = 0;
  std::string window_;
};

}  // namespace

OnnxGraph read_onnx_graph(const std::string& origin, Bytes file_bytes, const OnnxBytes& read,
                          const std::function<bool(const OnnxNode&)>& is_wanted) {
  OnnxWalker walker(origin, file_bytes, read);
  try {
    return walker.read_model(is_wanted);
  } catch (const protozero::exception& exception) {
    walker.refuse(exception.what());
  }
}

}  // namespace quire::execution
