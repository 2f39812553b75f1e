// The benchmark's models, non-centred. Parameters that a model lacks have size 0.
data {
  int arms, studies, nodes, agents, curve, intercept, pool_emax, pool_ed50;
  array[studies] int first;
  array[arms] int study, node, r, n;
  array[nodes] int agent;
  vector[nodes] dose;
}
transformed data {
  real vague = sqrt(1000);
}
parameters {
  real<lower=0, upper=4> tau;
  vector[curve == 0 ? nodes : 0] free;
  vector[curve == 1 ? agents : 0] slope;
  vector[intercept * agents] a;
  vector[curve == 2 ? agents : 0] emax_z, ed50_z;
  array[pool_emax] real emax_mean;
  array[pool_emax] real<lower=0, upper=4> emax_sd;
  array[pool_ed50] real ed50_mean;
  array[pool_ed50] real<lower=0, upper=4> ed50_sd;
  vector[studies] mu;
  vector[arms] u;
}
transformed parameters {
  vector[curve == 2 ? agents : 0] emax = pool_emax ? emax_mean[1] + emax_sd[1] * emax_z : emax_z;
  vector[curve == 2 ? agents : 0] ed50 = exp(pool_ed50 ? ed50_mean[1] + ed50_sd[1] * ed50_z : ed50_z);
  vector[nodes] d;
  if (curve == 0) d = free;
  else if (curve == 2) d = emax[agent] .* dose ./ (ed50[agent] + dose);
  else if (intercept) d = a[agent] + slope[agent] .* dose;
  else d = slope[agent] .* dose;
}
model {
  vector[arms] arm = append_row(0, d)[node] + tau / sqrt2() * u;
  r ~ binomial_logit(n, (mu - arm[first])[study] + arm);
  u ~ std_normal();
  mu ~ normal(0, vague);
  free ~ normal(0, vague);
  slope ~ normal(0, vague);
  a ~ normal(0, vague);
  emax_z ~ normal(0, pool_emax ? 1 : 5);
  ed50_z ~ std_normal();
  emax_mean ~ normal(0, vague);
  ed50_mean ~ normal(0, vague);
}
