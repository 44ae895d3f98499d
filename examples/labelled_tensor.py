"""Price anomalies in a table of days, shops and products, most of whose cells are missing."""

import numpy as np
import xarray as xr

import sptensor as st
import sptensor.array_api as xp

rng = np.random.default_rng(0)
shape = days, shops, products = 28, 5000, 100_000
# Each of 2,000 products is seen on every day in one shop, and one price is ten times too high.
day, product = np.indices((days, 2000)).reshape(2, -1)
shop, price = product * 7 % shops, (1 + product % 50) * rng.normal(1, 0.02, len(day))
price[12_345] *= 10

entries = st.coo_array((price, (day, shop, product)), shape=shape)
prices = xr.DataArray(xp.asarray(entries, fill_value=np.nan), dims=["day", "shop", "product"])
prices = prices.assign_coords(weekday=("day", np.arange(days) % 7))

relative = prices / prices.median("day")
jumps = prices - prices.shift(day=1)
by_weekday = relative.groupby("weekday").mean(...).to_numpy()

suspects = relative.where(relative > 2).to_series()
print(f"{int(prices.count()):,} prices in {prices.size:,} cells, {int(jumps.count()):,} changes")
print(f"Weekdays differ by {np.ptp(by_weekday):.2%}. Suspect:\n{suspects}")
