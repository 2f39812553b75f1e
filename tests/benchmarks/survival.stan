// The Weibull and the spline model of survival.py, with the same priors, and one term for each patient.
data {
  int patients, events, arms, studies, treatments, coefficients;  // A Weibull has no coefficients.
  array[arms] int study, treatment;
  array[arms + 1] int first, first_event;  // Patients are in the order of their arms.
  matrix[arms, arms] centring;  // takes its study's mean off each arm
  vector[studies] crude;
  vector[patients] log_time;  // less log T
  vector[arms] event_count, event_log_time;
  matrix[events, coefficients] basis;
  matrix[arms, coefficients] area;  // summed over each arm's patients
  row_vector[coefficients] area_at_centre;
  vector[max(coefficients - 1, 0)] step_size;
}
transformed data {
  int is_spline = coefficients > 0;
}
parameters {
  vector[studies] mu;
  vector[treatments - 1] d;
  vector[studies * (1 - is_spline)] log_shape;
  matrix[max(coefficients - 1, 0), studies] bend;
  vector<lower=0>[is_spline] smoothing;
}
model {
  vector[arms] level = mu[study] + centring * append_row(0, d)[treatment];
  mu ~ normal(crude, 10);
  d ~ normal(0, 10);
  log_shape ~ normal(0, 1.5);
  to_vector(bend) ~ std_normal();
  smoothing ~ std_normal();
  target += dot_product(event_count, level);
  for (k in 1:arms) {
    if (is_spline) {
      vector[coefficients] height = exp(append_row(0, cumulative_sum(smoothing[1] * step_size .* bend[, study[k]])));
      height /= area_at_centre * height;
      target += sum(log(basis[first_event[k]:first_event[k + 1] - 1] * height)) - exp(level[k]) * (area[k] * height);
    } else {
      real shape = exp(log_shape[study[k]]);
      target += event_count[k] * log_shape[study[k]] + shape * event_log_time[k]
                - exp(level[k]) * sum(exp(shape * log_time[first[k]:first[k + 1] - 1]));
    }
  }
}
