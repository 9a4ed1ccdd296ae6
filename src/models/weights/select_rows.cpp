#include "models/weights/select_rows.h"

namespace quire::models {
namespace {

template <typename Element>
using RowReader = std::function<void(int first, int count, Element* out)>;

// Rows that are neighbours in the file are read together.
template <typename Element>
RowReader<Element> reading_selected(const RowReader<Element>& read, std::ptrdiff_t row_elements,
                                    const std::function<int(int)>& stored_row) {
  if (!read) return {};
  return [read, row_elements, stored_row](int first, int count, Element* out) {
    for (int row = 0; row < count;) {
      const int start = stored_row(first + row);
      int run = 1;
      while (row + run < count && stored_row(first + row + run) == start + run) ++run;
      read(start, run, out + row * row_elements);
      row += run;
    }
  };
}

}  // namespace

accel::Matrix select_rows(const accel::Matrix& stored, int rows, const std::function<int(int row)>& stored_row) {
  accel::Matrix selected = stored;
  selected.rows = rows;
  selected.read = reading_selected(stored.read, stored.columns, stored_row);
  selected.read_grid = reading_selected(stored.read_grid, divide_up(stored.columns, accel::kGridBlock), stored_row);
  return selected;
}

accel::Matrix slice_rows(const accel::Matrix& stored, int first, int rows) {
  return select_rows(stored, rows, [first](int row) { return first + row; });
}

accel::Projection select_outputs(const accel::Projection& stored, int outputs,
                                 const std::function<int(int row)>& stored_row) {
  accel::Projection selected{.weight = select_rows(stored.weight, outputs, stored_row)};
  for (int row = 0; row < outputs && !stored.bias.empty(); ++row) selected.bias.push_back(stored.bias[stored_row(row)]);
  return selected;
}

accel::Projection slice_outputs(const accel::Projection& stored, int first, int outputs) {
  return select_outputs(stored, outputs, [first](int row) { return first + row; });
}

}  // namespace quire::models
