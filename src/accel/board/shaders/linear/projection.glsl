// What a linear layer does with each sum, whatever the format of its weights.
#include "linear/panels.glsl"

layout(binding = 2) buffer Outputs { float outputs[]; };
layout(binding = 3) readonly buffer Factors { float factors[]; };

layout(push_constant) uniform Projection {
  uint rows;
  uint columns;
  uint groups;  // of a row of inputs
  uint first_output;
  uint output_stride;
  uint factor_stride;  // 0: no gate
  uint activation;
  uint residual;
  Panels panels;
};

// As in Activation.
const uint kGelu = 1;
const uint kGeluTanh = 2;
const uint kSilu = 3;
const uint kRelu = 4;

float activate(float x) {
  precise float y = x;
  if (activation == kGelu) {
    // The normal distribution's tail, by Abramowitz and Stegun 26.2.17: within 7.5e-8.
    const float t = 1 / (abs(x) * 0.2316419 + 1);
    const float series = (((0.5307027143 * t - 0.7265760135) * t + 0.7107068706) * t - 0.1422483683) * t + 0.1274147959;
    y = max(x, 0) - abs(x) * t * series * exp(max(x * x * -0.5, -80));
  } else if (activation == kGeluTanh || activation == kSilu) {
    // Both are x times a logistic function. Vulkan need not keep infinities, so the exponent is bounded.
    const float slope = activation == kSilu ? 1 : x * x * 0.0713548163 + 1.5957691216;
    y = x / (1 + exp(clamp(-x * slope, -80, 80)));
  } else if (activation == kRelu) {
    y = max(x, 0);
  }
  return y;
}

void store(uint row, uint column, float sum) {
  const uint at = row * output_stride + first_output + column;
  const vec2 header = bias_and_scale(panels, column);
  precise float value = sum * header.y + header.x;
  value = activate(value);
  if (factor_stride != 0) value *= factors[row * factor_stride + first_output + column];
  if (residual != 0) value += outputs[at];
  outputs[at] = value;
}
