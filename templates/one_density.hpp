// Stands in for Stan's model_base_crtp.hpp, which compiles a model's density in sixteen ways.
// Our algorithms need one: with the Jacobian, and without constants.
#include <stan/model/model_base.hpp>
#include <stan/math.hpp>
#define STAN_MODEL_MODEL_BASE_CRTP_HPP

namespace stan::model {

class model_with_one_density : public model_base {
 public:
  using model_base::model_base;
  using reals = Eigen::VectorXd;
  using vars = Eigen::Matrix<math::var, -1, 1>;

  virtual math::var density(vars& point, std::ostream* messages) const = 0;

  double density_value(const reals& point, std::ostream* messages) const {
    math::nested_rev_autodiff scope;
    vars copy = point;
    return density(copy, messages).val();
  }

#define EVERY_SIGNATURE(name)                                                            \
  math::var name(vars& x, std::ostream* m) const override { return density(x, m); }      \
  double name(reals& x, std::ostream* m) const override { return density_value(x, m); }  \
  math::var name(std::vector<math::var>& x, std::vector<int>&, std::ostream* m)          \
      const override {                                                                   \
    vars copy = math::to_vector(x);                                                      \
    return density(copy, m);                                                             \
  }                                                                                      \
  double name(std::vector<double>& x, std::vector<int>&, std::ostream* m) const override { \
    return density_value(math::to_vector(x), m);                                         \
  }
  EVERY_SIGNATURE(log_prob)
  EVERY_SIGNATURE(log_prob_jacobian)
  EVERY_SIGNATURE(log_prob_propto)
  EVERY_SIGNATURE(log_prob_propto_jacobian)
#undef EVERY_SIGNATURE
};

template <typename Model>
class model_base_crtp : public model_with_one_density {
 public:
  explicit model_base_crtp(size_t parameter_count) : model_with_one_density(parameter_count) {}

  math::var density(vars& point, std::ostream* messages) const override {
    return model().template log_prob<true, true>(point, messages);
  }
  void write_array(rng_t& rng, reals& point, reals& values, bool with_transformed,
                   bool with_generated, std::ostream* messages) const override {
    model().write_array(rng, point, values, with_transformed, with_generated, messages);
  }
  void write_array(rng_t& rng, std::vector<double>& point, std::vector<int>&,
                   std::vector<double>& values, bool with_transformed, bool with_generated,
                   std::ostream* messages) const override {
    reals copy = math::to_vector(point), written;
    write_array(rng, copy, written, with_transformed, with_generated, messages);
    values.assign(written.data(), written.data() + written.size());
  }

 private:
  const Model& model() const { return *static_cast<const Model*>(this); }
};

}  // namespace stan::model

#include <stan/model/model_header.hpp>
