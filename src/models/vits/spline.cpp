#include "models/vits/spline.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace quire::models {
namespace {

constexpr double kSplineBound = 5;
constexpr double kLeastBinShare = 1e-3;
constexpr double kLeastKnotSlope = 1e-3;

// [bins + 1], from one bound to the other.
std::vector<double> bin_edges(std::span<const float> logits, double logit_scale) {
  const double highest = std::ranges::max(logits);
  std::vector<double> edges(logits.size() + 1);
  for (std::size_t bin = 0; bin < logits.size(); ++bin)
    edges[bin + 1] = edges[bin] + std::exp((logits[bin] - highest) * logit_scale);
  const double scale = (1 - kLeastBinShare * static_cast<double>(logits.size())) / edges.back();
  for (std::size_t edge = 0; edge < edges.size(); ++edge)
    edges[edge] = kSplineBound * (2 * (edges[edge] * scale + kLeastBinShare * static_cast<double>(edge)) - 1);
  return edges;
}

double softplus_of(double value) { return std::max(value, 0.0) + std::log1p(std::exp(-std::abs(value))); }

}  // namespace

float invert_spline(float output, std::span<const float> knots, float logit_scale) {
  if (!(std::abs(output) < kSplineBound)) return output;
  const std::size_t bins = (knots.size() + 1) / 3;
  const std::vector<double> inputs = bin_edges(knots.first(bins), logit_scale);
  const std::vector<double> outputs = bin_edges(knots.subspan(bins, bins), logit_scale);
  const std::size_t bin = std::upper_bound(outputs.begin() + 1, outputs.end() - 1, output) - outputs.begin() - 1;
  // At both bounds the spline joins the identity smoothly.
  const auto slope_at = [&](std::size_t edge) {
    return edge == 0 || edge == bins ? 1 : kLeastKnotSlope + softplus_of(knots[2 * bins + edge - 1]);
  };

  // The share of the bin's width is a root of a x^2 + b x + c.
  const double width = inputs[bin + 1] - inputs[bin];
  const double height = outputs[bin + 1] - outputs[bin];
  const double mean_slope = height / width;
  const double rise = output - outputs[bin];
  const double bend = rise * (slope_at(bin) + slope_at(bin + 1) - 2 * mean_slope);
  const double a = height * (mean_slope - slope_at(bin)) + bend;
  const double b = height * slope_at(bin) - bend;
  const double c = -mean_slope * rise;
  const double share = 2 * c / (-b - std::sqrt(std::max(0.0, b * b - 4 * a * c)));
  return static_cast<float>(inputs[bin] + share * width);
}

}  // namespace quire::models
