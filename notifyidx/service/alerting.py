"""What can be asked of a gatherer about alerts. Only it may write them to the catalog."""

import anyio

from notifyidx.alerts.definitions import AlertRequest, Applicant, define
from notifyidx.alerts.owners import is_same_owner
from notifyidx.catalog.alerts import Alert
from notifyidx.gather.gatherer import Gatherer
from notifyidx.model.errors import UsageError
from notifyidx.service.engine import Engine


class AlertOperations:
    _engine: Engine

    async def add_alert(self, request: AlertRequest, by: Applicant) -> Alert:
        async def add(gatherer: Gatherer) -> Alert:
            catalog, settings = gatherer.catalog, gatherer.config.alerts
            if not by.is_operator:
                saved = catalog.alerts.of_owner(by.owner.key)
                if sum(is_same_owner(a.owner, by.owner) for a in saved) >= settings.max_per_user:
                    raise UsageError(f"a user may have {settings.max_per_user} alerts: remove one")
            alert = define(request, by, settings, catalog.news.stamp())
            catalog.alerts.add(alert)
            catalog.commit()
            gatherer.context.plugins.has_alerts = True
            return alert

        return await self._engine.call(add)

    async def remove_alert(self, id: str) -> None:
        async def remove(gatherer: Gatherer) -> None:
            gatherer.catalog.alerts.remove(id)
            gatherer.catalog.commit()
            gatherer.context.plugins.has_alerts = gatherer.catalog.alerts.exist()
            gatherer.context.plugins.matched.fire()

        await self._engine.call(remove)

    async def wait_for_match(self, id: str, after: int, timeout: float) -> None:
        """Return once the alert has a later match, for whomever, or has been removed."""

        async def wait(gatherer: Gatherer) -> None:
            alerts = gatherer.catalog.alerts
            await gatherer.context.plugins.matched.until(
                lambda: alerts.stamps(id, after, 1) or alerts.find(id) is None
            )

        with anyio.move_on_after(timeout):
            await self._engine.call(wait, patience=None)
